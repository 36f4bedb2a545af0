/* Usage: python_host LIBPYTHON CODE...
 * Loads Python after it has allocated for a while. Each CODE gets an interpreter, which is then unloaded. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static void allocate_often(void) {
    for (int i = 0; i < 100; i++)
        free(malloc(1 << 20));
}

static int run(const char *path, const char *code) {
    void *python = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    if (!python) {
        puts(dlerror());
        return 1;
    }
    ((void (*)(void))dlsym(python, "Py_Initialize"))();
    int status = ((int (*)(const char *))dlsym(python, "PyRun_SimpleString"))(code);
    ((void (*)(void))dlsym(python, "Py_Finalize"))();
    allocate_often();
    dlclose(python);
    return status;
}

int main(int count, char **arguments) {
    allocate_often();
    for (int i = 2; i < count; i++) {
        if (run(arguments[1], arguments[i]) != 0)
            return 1;
        allocate_often();
    }
    return 0;
}
