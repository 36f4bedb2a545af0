/* A host that opens plugins as PHP does. They are found by this program's RUNPATH only. */
#include "scenario.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>

const char *whose_name(void) {
    return "host";
}

static void *load(const char *name, int flags) {
    void *plugin = dlopen(name, flags);
    if (!plugin)
        scenario_fail(__FILE__, __LINE__, dlerror());
    return plugin;
}

static void exchange_blocks(void *plugin, size_t size) {
    size_t (*exchange)(void *, size_t, void **) =
        (size_t (*)(void *, size_t, void **))dlsym(plugin, "plugin_exchange");
    void *blocks[9];
    CHECK(exchange(filled(size, 7), size, blocks) == COUNT_OF(blocks) && is_filled(blocks[0], size, 7));
    /* Through its address, which in a program at a fixed place is that of a stub. */
    void (*volatile release)(void *) = free;
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        release(blocks[i]);
    char *text = ((char *(*)(void))dlsym(plugin, "plugin_text"))();
    CHECK(strcmp(text, "made early") == 0);
    free(text);
    puts(((const char *(*)(void))dlsym(plugin, "plugin_name"))());
    CHECK(dlclose(plugin) == 0);
}

SCENARIO(deep_and_lazy) {
    exchange_blocks(load("runtimes_plugin.so", RTLD_LAZY | RTLD_GLOBAL | RTLD_DEEPBIND), size);
}

SCENARIO(deep_by_origin) {
    exchange_blocks(load("$ORIGIN/runtimes_plugins/runtimes_plugin.so", RTLD_NOW | RTLD_DEEPBIND), size);
}

SCENARIO(not_deep) {
    exchange_blocks(load("runtimes_plugin.so", RTLD_NOW), size);
}

SCENARIO(deep_cxx_plugin) {
    void *plugin = load("runtimes_cxx_plugin.so", RTLD_NOW | RTLD_DEEPBIND);
    CHECK(((bool (*)(void))dlsym(plugin, "plugin_throws_and_catches"))());
}

/* As Python's ctypes and Java's JNA do. */
SCENARIO(free_by_libcs_handle) {
    void *libc = load(LIBC_SO, RTLD_NOW);
    ((void (*)(void *))dlsym(libc, "free"))(filled(size, 1));
    free(((void *(*)(size_t))dlsym(libc, "malloc"))(size));
    Dl_info found;
    CHECK(dladdr(dlsym(libc, "getppid"), &found) && strstr(found.dli_sname, "getppid"));
}

SCENARIO(print_writable_libc) {
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    for (char line[4096]; fgets(line, sizeof line, maps);)
        if (strstr(line, "/libc.so"))
            printf("%.5s", strchr(line, ' '));
    fclose(maps);
}

SCENARIO(free_by_a_files_handle) {
    ((void (*)(void *))dlsym(load(getenv("FILE"), RTLD_NOW), "free"))(filled(size, 1));
}
