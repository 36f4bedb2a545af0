// A C++ plugin for RTLD_DEEPBIND: it binds to the C++ library's operators, and its host does not.
#include <stdexcept>
#include <string>
#include <vector>

using texts = std::vector<std::string>;

extern "C" bool plugin_throws_and_catches() {
    try {
        throw std::runtime_error(std::string(100, 'x') + std::to_string(1e100));
    } catch (const std::exception &error) {
        return std::string(error.what()).size() > 200;
    }
}

extern "C" texts *plugin_copy_and_delete(texts *given, const char *array) {
    auto *copy = new texts(*given);
    copy->back() += std::string(1000, 'p');
    delete given;
    delete[] array;
    return copy;
}

// The C++ library rounds this size up to the alignment.
extern "C" void *plugin_new_aligned() {
    return operator new(100, std::align_val_t(64));
}
