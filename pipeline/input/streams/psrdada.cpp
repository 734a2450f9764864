#include "pipeline/input/streams/psrdada.hpp"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <vector>

#include "pipeline/base/text/refuse.hpp"
#include "pipeline/base/text/text.hpp"

namespace hd::stream::psrdada {
namespace {

namespace fs = std::filesystem;

/// $PSRDADA_ROOT if that is set. Else wherever the system's loader looks, and then beside PSRDADA's own programs.
std::vector<fs::path> library_folders() {
    if (const char* const root = std::getenv("PSRDADA_ROOT"); root != nullptr && *root != 0)
        return {fs::path(root) / "lib", fs::path(root) / "lib64"};
    std::vector<fs::path> folders{""};
    const char* const path = std::getenv("PATH");
    for (const fs::path bin : input::words(path == nullptr ? "" : path, ":")) {
        std::error_code absent;
        const fs::path prefix = fs::canonical(bin / "dada_db", absent).parent_path().parent_path();
        if (!absent) folders.insert(folders.end(), {prefix / "lib", prefix / "lib64"});
    }
    return folders;
}

void* open_library(std::string_view name) {
    std::string why;
    for (const fs::path& folder : library_folders()) {
        for (const char* file : {"libpsrdada.so", "libpsrdada.so.1", "libpsrdada.so.0"}) {
            if (void* const handle = ::dlopen((folder / file).c_str(), RTLD_NOW | RTLD_LOCAL)) return handle;
            const std::string failure = ::dlerror();
            // One that is there and lacks a library of its own says more than those that are not there.
            if (why.empty() || !failure.starts_with((folder / file).string())) why = failure;
        }
    }
    input::refuse(name,
                  "PSRDADA cannot be loaded ({}). Install it as a shared library, and set PSRDADA_ROOT to its prefix "
                  "or put its dada_db on the PATH.",
                  why);
}

Library load(std::string_view name) {
    void* const handle = open_library(name);
    Library functions{};
    const auto find = [&]<typename Function>(Function*& function, const char* symbol) {
        function = reinterpret_cast<Function*>(::dlsym(handle, symbol));
        if (function == nullptr) input::refuse(name, "this PSRDADA has no {}. Install a later version.", symbol);
    };
    find(functions.connect, "ipcbuf_connect");
    find(functions.disconnect, "ipcbuf_disconnect");
    find(functions.lock_read, "ipcbuf_lock_read");
    find(functions.unlock_read, "ipcbuf_unlock_read");
    find(functions.is_reader, "ipcbuf_is_reader");
    find(functions.sod, "ipcbuf_sod");
    find(functions.eod, "ipcbuf_eod");
    find(functions.tell_read, "ipcbuf_tell_read");
    find(functions.get_next_read, "ipcbuf_get_next_read");
    find(functions.mark_cleared, "ipcbuf_mark_cleared");
    return functions;
}

}  // namespace

const Library& library(std::string_view name) {
    static const Library loaded = load(name);
    return loaded;
}

}  // namespace hd::stream::psrdada
