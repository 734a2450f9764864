#pragma once

#include <filesystem>

#include "pipeline/base/io/descriptor.hpp"

namespace hd {

/// Keeps every other search, replay or ingest out of a folder of results. It dies with the process. On a file system
/// without locks, as some clusters have, it keeps nobody out.
class FolderLock {
public:
    /// Makes the folder and its hidden folder of drafts. Throws OutputError if it cannot, or if the folder is in use.
    explicit FolderLock(const std::filesystem::path& folder);
    FolderLock(const FolderLock&) = delete;
    FolderLock& operator=(const FolderLock&) = delete;
    /// Removes the folders that it made, if they are empty.
    ~FolderLock();

private:
    std::filesystem::path folder_, path_;
    bool made_folder_;
    Descriptor file_;
};

}  // namespace hd
