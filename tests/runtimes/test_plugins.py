"""Code that looks the malloc family up in libc itself shares the host's heap."""

import signal

import pytest

HOSTS = ["runtimes_host", "runtimes_fixed_host", "runtimes_linked_host", "runtimes_wrapping_host"]


@pytest.mark.parametrize("size", [40, 8 << 20])
@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("name, bound_to", [("deep_and_lazy", "plugin"), ("deep_by_origin", "plugin"),
                                            ("not_deep", "host")])
def test_blocks_cross_over_and_other_names_bind_as_before(passes, on, host, name, bound_to, size):
    assert passes(host, name, size, **on) == f"{bound_to}\n"


@pytest.mark.parametrize("host", HOSTS)
def test_free_by_libcs_handle(passes, on, host):
    passes(host, "free_by_libcs_handle", 100, **on)


def test_libc_keeps_its_mappings(passes):
    assert passes("runtimes_host", "print_writable_libc") \
        == passes("runtimes_host", "print_writable_libc", LD_PRELOAD="") != ""


def test_a_cxx_plugin_of_a_c_host(passes, on):
    passes("runtimes_host", "deep_cxx_plugin", **on)


@pytest.mark.parametrize("name", ["objects_cross_over", "objects_cross_over_lazily"])
def test_a_cxx_plugin_of_a_cxx_host(passes, on, name):
    passes("runtimes_cxx_host", name, **on)


def test_a_plain_plugin_leaves_the_families_checked(scenario):
    done = scenario("runtimes_cxx_host", "new_then_free_beside_a_plain_plugin", options="hardening=strict")
    assert done.returncode == -signal.SIGABRT and done.stderr.startswith("glassheap: mismatched free")
