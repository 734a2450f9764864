#include "pipeline/results/store/searched_data.hpp"

#include <tuple>

#include "hd/error.hpp"
#include "hd/run.hpp"

namespace hd {

namespace fs = std::filesystem;

namespace {

[[noreturn]] void refuse_data(const fs::path& path, const char* fault) {
    throw InputError(path.string() + " " + fault + ". If the data were moved or copied, name their folder with --data");
}

/// A whole tree may have been moved, so the longest tail of the old path that is in `folder` is taken. A copy has a new
/// date, so the size must do.
DataFile find_in(const fs::path& folder, const DataFile& then) {
    DataFile found = DataFile::at(folder / then.path.filename());
    fs::path tail = then.path.filename();
    for (fs::path rest = then.path.lexically_normal().parent_path(); rest.has_filename(); rest = rest.parent_path()) {
        tail = rest.filename() / tail;
        if (DataFile longer = DataFile::at(folder / tail); longer.bytes == then.bytes) found = std::move(longer);
    }
    return found;
}

}  // namespace

std::unique_ptr<Source> open_data(const Origin& origin, const fs::path& folder) {
    if (origin.files.empty()) {
        throw InputError(origin.header.format == "array"
                             ? "the data were not in a file. Write the array to a filterbank, and search that"
                             : "the data were not in a file. Search a recording of the stream, or its cuts");
    }
    std::vector<fs::path> paths;
    for (const DataFile& then : origin.files) {
        const DataFile now = folder.empty() ? DataFile::at(then.path) : find_in(folder, then);
        if (now.bytes < 0) refuse_data(now.path, "is not there");
        if (folder.empty() ? now != then : now.bytes != then.bytes)
            refuse_data(now.path, "has changed since the search");
        paths.push_back(now.path);
    }
    auto source = open_observation(paths, input_options(origin.searched));
    const auto essence = [](const Header& h) {
        return std::tie(h.start.mjd, h.start.seconds, h.tsamp, h.samples, h.freq_mhz, h.beam, h.source_name);
    };
    if (essence(source->header()) != essence(origin.header)) {
        refuse_data(paths.front(), "is another observation");
    }
    return source;
}

}  // namespace hd
