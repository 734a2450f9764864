#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "hd/run.hpp"

namespace hd {

/// The files of an export. They are made in a hidden folder, and none appears or is replaced until commit().
class ExportFolder {
public:
    /// Where a file is to be written, and where it will then lie.
    struct Place {
        std::filesystem::path draft, target;
    };

    /// A destination that ends in `extension`, and is no folder, names the one file of that kind. No file of `data` is
    /// ever replaced. Throws OutputError.
    ExportFolder(const Destination& destination, std::string_view extension, std::set<std::filesystem::path> data);
    ExportFolder(const ExportFolder&) = delete;
    ExportFolder& operator=(const ExportFolder&) = delete;
    ~ExportFolder();

    [[nodiscard]] bool is_one_file() const { return !one_file_.empty(); }

    /// Reserves a name within the folder, with -2, -3... if this export has used it. Throws OutputError if an earlier
    /// file is in the way, and ConfigError for a second file where one was named.
    Place add(const std::filesystem::path& name);

    /// Moves the drafts that were written into place, and returns their number.
    std::size_t commit();

private:
    void make_folder(const std::filesystem::path& folder);

    std::filesystem::path folder_, one_file_, drafts_;
    std::string extension_;
    bool overwrite_;
    std::set<std::filesystem::path> data_;
    std::set<std::string> names_;  ///< in lower case, as some file systems see them
    std::vector<Place> places_;
    std::vector<std::filesystem::path> made_;
};

}  // namespace hd
