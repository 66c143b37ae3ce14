# Each pair has a target and a draft, as a hub id or a folder. Optional: a label, and any argument
# of Decoder.load. The default is the first pair that fits an NVIDIA GPU, down to the one named
# here, which otherwise runs on the CPU. If memory is too short, it is the first later one that fits.
without_gpu: smollm2

pairs:
  qwen3-8b:
    label: Qwen3 8B / 0.6B
    target: Qwen/Qwen3-8B
    draft: Qwen/Qwen3-0.6B
  qwen3-4b:
    label: Qwen3 4B / 0.6B
    target: Qwen/Qwen3-4B-Instruct-2507
    draft: Qwen/Qwen3-0.6B
  smollm2:
    label: SmolLM2 1.7B / 135M
    target: HuggingFaceTB/SmolLM2-1.7B-Instruct
    draft: HuggingFaceTB/SmolLM2-135M-Instruct
  smollm2-360m:
    label: SmolLM2 360M / 135M (for little memory)
    target: HuggingFaceTB/SmolLM2-360M-Instruct
    draft: HuggingFaceTB/SmolLM2-135M-Instruct
  # The draft has another tokenizer, so the text is translated for it.
  smollm3:
    label: SmolLM3 3B / SmolLM2 135M
    target: HuggingFaceTB/SmolLM3-3B
    draft: HuggingFaceTB/SmolLM2-135M-Instruct
  # Meta's models are gated: ask for access on each one's page, then run `hf auth login`.
  llama-3.2:
    label: Llama 3.2 3B / 1B (gated)
    target: meta-llama/Llama-3.2-3B-Instruct
    draft: meta-llama/Llama-3.2-1B-Instruct
  llama-2:
    label: Llama 2 7B / TinyLlama (gated)
    target: meta-llama/Llama-2-7b-chat-hf
    draft: TinyLlama/TinyLlama-1.1B-Chat-v1.0
  gpt-neo:
    label: GPT-Neo 1.3B / 125M
    target: EleutherAI/gpt-neo-1.3B
    draft: EleutherAI/gpt-neo-125m
  gpt2:
    label: GPT-2 / DistilGPT2 (quick look)
    target: openai-community/gpt2
    draft: distilbert/distilgpt2
  # These draft with a trained head (docs/heads.md). None has been run with its published weights.
  qwen3-4b-dspark:
    label: Qwen3 4B / DSpark (not yet run)
    target: Qwen/Qwen3-4B
    draft: deepseek-ai/dspark_qwen3_4b_block7
  qwen3-4b-dflash:
    label: Qwen3 4B / DFlash (not yet run)
    target: Qwen/Qwen3-4B
    draft: deepseek-ai/dflash_qwen3_4b_block7
  qwen3-4b-eagle3:
    label: Qwen3 4B / EAGLE-3 (not yet run)
    target: Qwen/Qwen3-4B
    draft: deepseek-ai/eagle3_qwen3_4b_ttt7
  qwen3-8b-dspark:
    label: Qwen3 8B / DSpark (not yet run)
    target: Qwen/Qwen3-8B
    draft: deepseek-ai/dspark_qwen3_8b_block7
  qwen3-8b-eagle3:
    label: Qwen3 8B / EAGLE-3 (not yet run)
    target: Qwen/Qwen3-8B
    draft: deepseek-ai/eagle3_qwen3_8b_ttt7
  qwen3.5-mtp:
    label: Qwen3.5 0.8B / MTP (not yet run)
    target: Qwen/Qwen3.5-0.8B
    draft: mtp
