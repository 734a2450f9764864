#include "pipeline/results/tables/folder.hpp"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>

#include "hd/error.hpp"

#include "pipeline/base/io/text_file.hpp"

namespace hd {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view journal_name = "run.sqlite-journal";

bool present(const fs::path& path) {
    std::error_code error;
    return fs::exists(fs::symlink_status(path, error));
}

bool links_to_draft(const fs::path& path) {
    std::error_code error;
    return fs::read_symlink(path, error) == fs::path(drafts_name) / store_name;
}

void remove_file(const fs::path& path) {
    if (::unlink(path.c_str()) != 0 && errno != ENOENT) cannot_write(path);
}

bool holds_any(const fs::path& folder, Names names) {
    return std::ranges::any_of(
        names, [&](std::string_view name) { return present(folder / name) && !links_to_draft(folder / name); });
}

// The last file is drafted before a commit begins, and is the last to be moved.
bool half_committed(const fs::path& folder, Names names) {
    return present(folder / drafts_name / names.back()) && !present(folder / names.back()) && holds_any(folder, names);
}

}  // namespace

std::string stem_of_store(const fs::path& store) {
    if (store.filename() != store_name) return store.stem().string();
    const fs::path folder = fs::absolute(store).lexically_normal().parent_path();
    return (folder.filename() == drafts_name ? folder.parent_path() : folder).filename().string();
}

bool has_results(const fs::path& folder, Names names) {
    return holds_any(folder, names) && !half_committed(folder, names);
}

void check_free(const Destination& destination, Names names) {
    if (destination.overwrite || !has_results(destination.folder, names)) return;
    throw OutputError(destination.folder.string() +
                      " already holds results. Choose another folder, or replace them with --overwrite.");
}

void check_named(const Destination& destination) {
    if (destination.folder.empty()) throw ConfigError("The folder for the results has no name. Give it one.");
}

void check_destination(const Destination& destination) {
    check_named(destination);
    check_free(destination);
}

ResultFolder::ResultFolder(const Destination& destination, Names names)
    : names_(names), folder_(destination.folder), drafts_(folder_ / drafts_name), lock_(folder_) {
    check_free(destination, names);
    clear_drafts();
}

ResultFolder::~ResultFolder() {
    try {
        clear_drafts();
    } catch (const OutputError& error) {
        spdlog::warn("{}", error.what());
    }
}

void ResultFolder::show_store() const {
    std::error_code ignored;  // where there are no links, the draft is still there
    fs::create_symlink(fs::path(drafts_name) / store_name, folder_ / store_name, ignored);
}

void ResultFolder::clear_drafts() const {
    // The draft that marks a half-done commit stays until one succeeds.
    for (const std::string_view name : names_.first(names_.size() - (half_committed(folder_, names_) ? 1 : 0))) {
        if (name != store_name || !keep_store_) remove_file(draft(name));
    }
    if (keep_store_ || std::ranges::find(names_, store_name) == names_.end()) return;
    remove_file(draft(journal_name));
    if (links_to_draft(folder_ / store_name)) remove_file(folder_ / store_name);
}

void ResultFolder::commit() {
    // After a power cut, a folder that has its last file must have all the others whole.
    for (const std::string_view name : names_) {
        if (present(draft(name))) flush_to_disk(draft(name));
    }
    remove_file(folder_ / names_.back());
    for (const std::string_view name : names_) {
        const fs::path target = folder_ / name;
        if (name == names_.back()) flush_to_disk(folder_);
        if (!present(draft(name))) {
            remove_file(target);
        } else if (std::rename(draft(name).c_str(), target.c_str()) != 0) {
            cannot_write(target);
        }
    }
    flush_to_disk(folder_);
}

}  // namespace hd
