# A talk's scenes, in the page's Talk tab and on the keys 1 to 9. Besides a prompt, each may have a
# pair, a label, a line about it, and any setting that the page has. See docs/talks.md.
scenes:
  high-acceptance:
    label: High acceptance
    about: Code is predictable, so most drafts are kept.
    pair: smollm2
    prompt: Write a Python function that finds a value in a sorted list by binary search.
    method: chain
    gamma: 4
    max_new_tokens: 96
  low-acceptance:
    label: Low acceptance
    about: The small model knows little German, so its drafts fall.
    pair: smollm2
    prompt: "Translate into German: The harbour was quiet at dawn, and the fishermen were mending their nets before the storm."
    method: chain
    gamma: 4
    max_new_tokens: 64
  gamma-too-large:
    label: Gamma too large
    about: Everything behind the first miss is wasted work.
    pair: smollm2
    prompt: Write a short story about a lighthouse keeper who finds a map in a bottle.
    method: chain
    gamma: 16
    max_new_tokens: 64
  high-temperature:
    label: High temperature
    about: Both lanes draw the same random text, but the draft guesses it less often.
    pair: smollm2
    prompt: Write a short story about a lighthouse keeper who finds a map in a bottle.
    method: chain
    gamma: 4
    temperature: 1.2
    top_k: 100
    seed: 1
    max_new_tokens: 64
  lookup:
    label: Lookup
    about: An edit copies most of its prompt, so it needs no draft model.
    pair: smollm2
    prompt: |-
      Rename the variable total to running_sum. Give only the code.

      def mean(values):
          total = 0
          for value in values:
              total += value
          return total / len(values)
    method: lookup
    max_new_tokens: 64
  tree:
    label: Tree
    about: Second choices rescue rounds that a chain would lose.
    pair: smollm2
    prompt: Write a short story about a lighthouse keeper who finds a map in a bottle.
    method: tree
    gamma: 4
    max_new_tokens: 96
