import pytest

from tests.sharing import WAYS, together_and_alone
from tests.support import RUNNERS, decoder


@pytest.mark.parametrize("runner", RUNNERS)
def test_threads_get_their_solo_results_by_any_method_and_across_tokenizers(strangers, runner):
    shared = decoder(*(folder for _, folder in strangers), runner=runner)
    together, alone = together_and_alone(shared, len(WAYS), new_tokens=12)
    assert together == alone
    assert len(set(map(str, alone))) == len(WAYS)
