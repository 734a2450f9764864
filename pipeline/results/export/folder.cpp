#include "pipeline/results/export/folder.hpp"

#include <spdlog/fmt/fmt.h>
#include <cstdlib>
#include <ranges>

#include "hd/error.hpp"
#include "pipeline/base/io/text_file.hpp"
#include "pipeline/base/text/text.hpp"

namespace hd {

namespace fs = std::filesystem;

ExportFolder::ExportFolder(const Destination& destination, std::string_view extension, std::set<fs::path> data)
    : folder_(destination.folder), extension_(extension), overwrite_(destination.overwrite), data_(std::move(data)) {
    if (folder_.empty()) throw ConfigError("The output has no name. Name a folder with -o.");
    std::error_code unknown;
    if (input::lower_case(folder_.extension().string()) == extension && !fs::is_directory(folder_, unknown)) {
        one_file_ = folder_.filename();
        folder_ = folder_.has_parent_path() ? folder_.parent_path() : ".";
    }
    make_folder(folder_);
    std::string pattern = folder_ / ".hodr-export-XXXXXX";
    if (::mkdtemp(pattern.data()) == nullptr) cannot_write(folder_);
    drafts_ = pattern;
}

ExportFolder::~ExportFolder() {
    std::error_code ignored;
    fs::remove_all(drafts_, ignored);
    for (const fs::path& folder : std::views::reverse(made_)) fs::remove(folder, ignored);  // only if it is empty
}

void ExportFolder::make_folder(const fs::path& folder) {
    std::error_code error;
    if (fs::create_directories(folder, error)) made_.push_back(folder);
    if (error) cannot_write(folder, error.value());
}

ExportFolder::Place ExportFolder::add(const fs::path& name) {
    const bool is_the_file = is_one_file() && name.extension() == extension_;
    fs::path unique = is_the_file ? one_file_ : name;
    for (int use = 2; !names_.insert(input::lower_case(unique.string())).second; ++use) {
        if (is_the_file) {
            throw ConfigError(
                fmt::format("{} names one file, but this export needs several. Name a folder, or select less.",
                            (folder_ / one_file_).string()));
        }
        unique.replace_filename(fmt::format("{}-{}{}", name.stem().string(), use, name.extension().string()));
    }
    const fs::path target = folder_ / unique;
    std::error_code unknown;
    if (fs::exists(fs::symlink_status(target, unknown))) {
        if (data_.contains(fs::weakly_canonical(target, unknown))) {
            throw OutputError(target.string() + " holds the data that were searched. Choose another name.");
        }
        if (!fs::is_regular_file(target, unknown)) {
            throw OutputError(target.string() + " exists, and is not a plain file. Choose another name.");
        }
        if (!overwrite_) {
            throw OutputError(target.string() + " exists. Choose another output, or replace it with --overwrite.");
        }
    }
    return places_.emplace_back(Place{drafts_ / std::to_string(places_.size()), target});
}

std::size_t ExportFolder::commit() {
    std::size_t count = 0;
    for (const auto& [draft, target] : places_) {
        std::error_code error;
        if (!fs::exists(draft, error)) continue;
        make_folder(target.parent_path());
        fs::rename(draft, target, error);
        if (error) cannot_write(target, error.value());
        ++count;
    }
    made_.clear();
    return count;
}

}  // namespace hd
