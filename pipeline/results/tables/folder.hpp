#pragma once

#include <array>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "hd/run.hpp"
#include "pipeline/results/tables/folder_lock.hpp"

namespace hd {

inline constexpr std::string_view store_name = "run.sqlite";
inline constexpr std::string_view families_name = "families.csv";
inline constexpr std::string_view masks_name = "masks.csv";
inline constexpr std::string_view rejected_name = "rejected.csv";
inline constexpr std::string_view candidates_name = "candidates.csv";
inline constexpr std::string_view report_name = "report.html";
inline constexpr std::string_view summary_name = "summary.json";

/// Every file that a run may put in a folder, in the order in which they appear there. The summary is the last, so
/// a folder that has one is complete.
inline constexpr std::array result_names = {store_name,      families_name, masks_name,  rejected_name,
                                            candidates_name, report_name,   summary_name};

/// The hidden folder in which results are made.
inline constexpr std::string_view drafts_name = ".unfinished";

/// A store is named after its folder, unless it was given a name of its own.
std::string stem_of_store(const std::filesystem::path& store);

/// The names of the files that make up some results. The last says that they are complete.
using Names = std::span<const std::string_view>;

/// Whether `folder` holds any of `names`. The store of an unfinished search does not count, nor does what a
/// run left that was killed while it put its files in place.
bool has_results(const std::filesystem::path& folder, Names names = result_names);

/// Throws OutputError if the destination holds results that may not be overwritten.
void check_free(const Destination& destination, Names names = result_names);

/// Throws if the destination has no name.
void check_named(const Destination& destination);

/// Throws if the destination has no name, or holds results that may not be overwritten.
void check_destination(const Destination& destination);

/// A folder of results being made. Its files are written to a hidden folder inside it, and commit() moves them into
/// place; until then, and if it is never called, earlier results stay as they are.
/// The folder is locked, so what a killed run left is simply cleared.
class ResultFolder {
public:
    /// Throws OutputError if the folder cannot be written, is in use, or is not free. It touches no file but those of
    /// `names`, which must outlive it.
    explicit ResultFolder(const Destination& destination, Names names = result_names);
    ResultFolder(const ResultFolder&) = delete;
    ResultFolder& operator=(const ResultFolder&) = delete;
    ~ResultFolder();

    /// Where to write the file that is to become `name`, one of its names.
    [[nodiscard]] std::filesystem::path draft(std::string_view name) const { return drafts_ / name; }

    /// Unless an earlier store is in the way, links to the draft of the store, so that it is found after a kill.
    void show_store() const;
    /// Leaves the draft of the store behind, as a kill would.
    void keep_store() { keep_store_ = true; }

    /// Replaces all earlier results by the drafts, which must be closed.
    void commit();

private:
    void clear_drafts() const;

    Names names_;
    std::filesystem::path folder_;
    std::filesystem::path drafts_;
    FolderLock lock_;
    bool keep_store_ = false;
};

}  // namespace hd
