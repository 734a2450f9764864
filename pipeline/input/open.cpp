#include "hd/input.hpp"
#include "pipeline/input/checks.hpp"
#include "pipeline/input/sigproc.hpp"

namespace hd {

std::vector<std::vector<std::filesystem::path>> group_observations(std::span<const std::filesystem::path> files) {
    std::vector<std::vector<std::filesystem::path>> groups;
    for (const auto& file : files) groups.push_back({file});
    return groups;
}

std::unique_ptr<Source> open_observation(std::span<const std::filesystem::path> files, const InputOptions& options) {
    if (files.size() != 1) throw InputError("A SIGPROC observation is one file.");
    input::File file(files.front());
    if (!input::is_sigproc(file.head(16))) input::refuse(file.name(), "this is not a SIGPROC filterbank.");
    return input::open_sigproc(std::move(file), options);
}

}  // namespace hd
