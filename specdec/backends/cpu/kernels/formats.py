"""Describes the formats of packed weights. The type of a panel's elements names its format.

A panel's row holds the weights of COLUMNS outputs, for as many inputs as one or two *steps* take.
In a step, each row of the pass gives one *word* of four bytes, which is multiplied by all of them.

An integer format sums the products of each GROUP of inputs exactly, and only then scales them. A
row's inputs for one group make a *record*: their words of integers, then their scale, and the value
at which their sums start. Quantised weights have a scale for each group too. INT16 stands in for
bfloat16, and has one scale for each output.
"""

from typing import NamedTuple

import numpy as np

from .isa import COLUMNS, DEAL, GROUP, ISA

# vpmaddubsw sums in int16. Each output has two sums, which take turns at two of a group's inputs.
SHORT_SUMS = ISA.byte_dot == "vpmaddubsw"
# A sum may wrap on its way, but its end must fit. At 4 bits that is at most 32 * 8 * 127. At 8 bits
# it is at most the product of the lengths of the two vectors, which are therefore kept to these.
# Rounding 32 numbers adds less than 3 to a length, and 203 * 161 fits.
WEIGHTS_LENGTH, INPUTS_LENGTH = 200, 158
# INT16 sums in int32, with the same bound. Rounding 64 numbers adds at most 4 to a length.
INT16_WEIGHTS_LENGTH, INT16_INPUTS_LENGTH = 32_750, 65_500


class Format(NamedTuple):
    element: type
    bits: int  # bits of a weight
    word_inputs: int = 1  # inputs in a word
    steps: int = 1  # steps that a panel's row serves
    integer: bool = False
    offset: int = 0  # This is added to each quantised weight, as x86 multiplies unsigned ones.

    @property
    def quantised(self) -> bool:
        return self.bits <= 8

    @property
    def group_words(self) -> int:
        return GROUP // self.word_inputs

    @property
    def record_words(self) -> int:
        return self.group_words + 2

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
    def lead_bytes(self) -> int:
        """Returns how far ahead a single tile prefetches."""
        if not self.integer:
            return ISA.reading.float_lead
        return ISA.reading.int4_lead if self.bits == 4 else ISA.reading.integer_lead


_UNSIGNED = "vpmaddubsw", "vpdpbusd"
FLOAT32 = Format(np.float32, 32)
# Without a dot instruction for it, bf16 is widened, and multiplied by float32 inputs.
WIDENED_BF16 = Format(np.uint16, 16)
BF16_PAIRS = Format(np.uint32, 16, word_inputs=2)
INT16 = Format(np.int16, 16, word_inputs=2, integer=True)
INT8 = Format(np.int8, 8, 4, integer=True, offset=128 if ISA.byte_dot in _UNSIGNED else 0)
INT4 = Format(np.uint8, 4, 4, steps=2, integer=True, offset=8)  # A byte's low half comes first.
BFLOAT16 = BF16_PAIRS if ISA.bf16_dot else INT16 if ISA.short_dot else WIDENED_BF16

_ALL = {
    np.dtype(each.element).name: each
    for each in (FLOAT32, WIDENED_BF16, BF16_PAIRS, INT16, INT8, INT4)
}


def format_of(weights: object) -> Format:
    """Takes an array of panels, or Numba's type for such an array or for a pointer into one."""
    return _ALL[weights.dtype.name]  # type: ignore[attr-defined]
