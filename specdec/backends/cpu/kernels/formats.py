"""Describes the formats of packed weights. The type of a panel's elements names its format.

A panel's row holds the weights of COLUMNS outputs, for as many inputs as one or two *steps* take.
In a step, each row of the pass gives one *word* of four bytes, which is multiplied by all of them.

A quantised format has a scale for each GROUP of inputs, both in the weights and in the inputs. A
group's products are summed exactly in integers, and only then scaled. A row's inputs for one group
make a *record*: their words, then their scale, and then the value at which their sums start.
"""

from typing import NamedTuple

import numpy as np

from .isa import COLUMNS, DEAL, GROUP, ISA


class Format(NamedTuple):
    element: type
    bits: int  # bits of a weight
    word_inputs: int = 1  # inputs in a word
    steps: int = 1  # steps that a panel's row serves
    digits: int = 1  # words that hold each input, each with sums of its own

    @property
    def quantised(self) -> bool:
        return self.bits <= 8

    @property
    def column_bytes(self) -> int:
        """Returns the size of one output's weights in a panel's row."""
        return self.word_inputs * self.steps * self.bits // 8

    @property
    def row_elements(self) -> int:
        return COLUMNS * self.column_bytes // np.dtype(self.element).itemsize

    @property
    def deal_inputs(self) -> int:
        return DEAL * self.word_inputs * self.steps

    @property
    def group_words(self) -> int:
        return GROUP // self.word_inputs * self.digits

    @property
    def record_words(self) -> int:
        return self.group_words + 2


FLOAT32 = Format(np.float32, 32)
# Without a dot instruction for it, bf16 is widened, and multiplied by float32 inputs.
WIDENED_BF16 = Format(np.uint16, 16)
BF16_PAIRS = Format(np.uint32, 16, word_inputs=2)
# Its inputs are int16. NEON multiplies only bytes, so it takes them as a low and a high digit.
INT8 = Format(np.int8, 8, word_inputs=4, digits=2) if ISA.neon else Format(np.int8, 8, 2)
# Its inputs are int8. A byte holds two weights, each plus INT4_OFFSET, for two successive steps.
INT4 = Format(np.uint8, 4, word_inputs=4, steps=2)
INT4_OFFSET = 8

_ALL = {
    np.dtype(each.element).name: each for each in (FLOAT32, WIDENED_BF16, BF16_PAIRS, INT8, INT4)
}


def format_of(weights: object) -> Format:
    """Takes an array of panels, or Numba's type for such an array or for a pointer into one."""
    return _ALL[weights.dtype.name]  # type: ignore[attr-defined]
