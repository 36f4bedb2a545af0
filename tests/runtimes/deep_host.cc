// A C++ host that passes objects to and from a deep-bound plugin.
#include "scenario.h"

#include <dlfcn.h>
#include <string>
#include <vector>

using texts = std::vector<std::string>;

static void *load(int flags) {
    void *plugin = dlopen("runtimes_cxx_plugin.so", flags);
    CHECK(plugin);
    return plugin;
}

static void exchange_objects(void *plugin) {
    auto copy_and_delete =
        reinterpret_cast<texts *(*)(texts *, const char *)>(dlsym(plugin, "plugin_copy_and_delete"));
    texts *copy = copy_and_delete(new texts(50, std::string(200, 'h')), new char[70]);
    CHECK(copy->size() == 50 && copy->back().size() == 1200);
    delete copy;
    operator delete(reinterpret_cast<void *(*)()>(dlsym(plugin, "plugin_new_aligned"))(), 100,
                    std::align_val_t(64));
    CHECK(reinterpret_cast<bool (*)()>(dlsym(plugin, "plugin_throws_and_catches"))());
}

SCENARIO(objects_cross_over) {
    exchange_objects(load(RTLD_NOW | RTLD_DEEPBIND));
}

SCENARIO(objects_cross_over_lazily) {
    exchange_objects(load(RTLD_LAZY | RTLD_DEEPBIND));
}

SCENARIO(new_then_free_beside_a_plain_plugin) {
    exchange_objects(load(RTLD_LAZY));
    free(hide(new int)); // NOLINT(clang-analyzer-unix.MismatchedDeallocator): the misuse under test
}
