#include "pipeline/results/tables/folder_lock.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include "hd/error.hpp"
#include "pipeline/base/io/text_file.hpp"
#include "pipeline/results/tables/folder.hpp"

namespace hd {

FolderLock::FolderLock(const std::filesystem::path& folder) : folder_(folder), path_(folder / drafts_name / "lock") {
    check_named({.folder = folder});
    made_folder_ = make_folder(folder);
    // A holder removes the file before it lets go, so one that is no longer under that name locks nothing.
    for (int tries = 1; !file_.is_at(path_); ++tries) {
        make_folder(path_.parent_path());
        file_ = Descriptor(::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
        if ((!file_ && errno != ENOENT) || tries == 100) cannot_write(path_);
        if (::flock(file_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
            throw OutputError("Another hodr is writing to " + folder.string() +
                              ". Wait for it, or choose another folder.");
        }
    }
}

FolderLock::~FolderLock() {
    ::unlink(path_.c_str());
    file_ = {};
    ::rmdir(path_.parent_path().c_str());
    if (made_folder_) ::rmdir(folder_.c_str());
}

}  // namespace hd
