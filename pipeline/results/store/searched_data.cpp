#include "pipeline/results/store/searched_data.hpp"

#include <tuple>

#include "hd/error.hpp"
#include "hd/run.hpp"

namespace hd {

namespace fs = std::filesystem;

std::unique_ptr<Source> open_data(const Origin& origin, const fs::path& folder) {
    if (origin.files.empty()) throw InputError("the data were not in a file");
    std::vector<fs::path> paths;
    for (const DataFile& then : origin.files) {
        const DataFile now = DataFile::at(folder.empty() ? then.path : folder / then.path.filename());
        if (now.bytes < 0) throw InputError(now.path.string() + " is not there");
        // A copy has a new date, so in a folder that the user names the size and the header must do.
        if (folder.empty() ? now != then : now.bytes != then.bytes) {
            throw InputError(now.path.string() + " has changed since the search");
        }
        paths.push_back(now.path);
    }
    auto source = open_observation(paths, input_options(origin.searched));
    const auto essence = [](const Header& h) {
        return std::tie(h.start.mjd, h.start.seconds, h.tsamp, h.samples, h.freq_mhz, h.beam, h.source_name);
    };
    if (essence(source->header()) != essence(origin.header)) {
        throw InputError(paths.front().string() + " is another observation");
    }
    return source;
}

}  // namespace hd
