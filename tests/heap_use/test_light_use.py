"""Under light use of any kind, a thousand calls a second, freed spikes are back within 48 MiB in 15 s."""

import pytest

MIB = 1 << 20
USES = ["small_pairs", "frees", "mallocs", "reallocs", "buffers", "large_blocks"]
UNSAMPLED = {"options": "sample_bytes=0"}
CASES = {
    **{use: (f"spikes_then_{use}", 1000, {}) for use in USES},
    **{f"{use}-unsampled": (f"spikes_then_{use}", 1000, UNSAMPLED) for use in USES},
    "spikes_of_an_idle_thread": ("spikes_then_small_pairs", 1000, {"IDLE_MAKER": "1"}),
    "spikes_of_an_idle_thread-unsampled": ("spikes_then_small_pairs", 1000, {"IDLE_MAKER": "1", **UNSAMPLED}),
    "spikes_of_an_ended_thread": ("spikes_then_small_pairs", 1000, {"ENDED_MAKER": "1"}),
    "spikes_of_buffers": ("spikes_then_small_pairs", 300000, {}),
    "spikes_of_large_blocks": ("spikes_then_small_pairs", 10 * MIB, {}),
    "one_block_locked": ("spikes_then_buffers", 1000, {"LOCK": "1"}),
}


@pytest.mark.parametrize("slept", CASES.values(), ids=CASES.keys(), indirect=True)
def test_freed_spikes_go_back(slept):
    assert slept.kept <= 48 * MIB
