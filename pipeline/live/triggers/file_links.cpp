#include <fcntl.h>
#include <spdlog/fmt/fmt.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "pipeline/base/io/descriptor.hpp"
#include "pipeline/base/io/text_file.hpp"
#include "pipeline/live/triggers/link.hpp"

namespace hd {
namespace {

namespace fs = std::filesystem;

class FileLink final : public Link {
public:
    FileLink(fs::path path, bool at_once) : path_(std::move(path)) {
        if (std::error_code unknown; at_once && !fs::is_fifo(path_, unknown)) open();
    }

    [[nodiscard]] bool joins() const override { return true; }

    void deliver(std::string_view body, Deadline /*deadline*/) override {
        if (!is_current()) open();
        for (std::size_t written = 0; written < body.size();) {
            const ssize_t count = ::write(file_.get(), body.data() + written, body.size() - written);
            if (count < 0) fail(static_cast<off_t>(written));
            written += static_cast<std::size_t>(count);
        }
    }

private:
    [[nodiscard]] bool is_current() const {
        struct stat held = {};
        struct stat named = {};
        return ::fstat(file_.get(), &held) == 0 && ::stat(path_.c_str(), &named) == 0 && held.st_ino == named.st_ino &&
               held.st_dev == named.st_dev;
    }

    void open() {
        file_ = {};
        make_folder(path_.parent_path());
        // A pipe without a reader fails, where it would otherwise wait for one.
        file_ = Descriptor(::open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0666));
        if (!file_ || ::fcntl(file_.get(), F_SETFL, O_APPEND) != 0) cannot_write(path_);
    }

    /// Takes back what was written, so that a full disk leaves no half line.
    [[noreturn]] void fail(off_t written) {
        const int error = errno;
        const off_t end = ::lseek(file_.get(), 0, SEEK_END);
        if (written > 0 && end >= written) std::ignore = ::ftruncate(file_.get(), end - written);
        file_ = {};
        cannot_write(path_, error);
    }

    fs::path path_;
    Descriptor file_;
};

class FolderLink final : public Link {
public:
    FolderLink(fs::path folder, std::string extension) : folder_(std::move(folder)), extension_(std::move(extension)) {
        make_folder(folder_);
        if (::access(folder_.c_str(), W_OK) != 0) cannot_write(folder_);
    }

    void deliver(std::string_view body, Deadline /*deadline*/) override {
        using namespace std::chrono;
        make_folder(folder_);
        const std::int64_t now_us = duration_cast<microseconds>(system_clock::now().time_since_epoch()).count();
        last_us_ = std::max(last_us_ + 1, now_us);
        const std::string name = fmt::format("{}-{}", last_us_, ::getpid());
        const fs::path draft = folder_ / ("." + name);
        const fs::path path = folder_ / (name + extension_);
        try {
            write_file(draft, body);
            if (std::rename(draft.c_str(), path.c_str()) != 0) cannot_write(path);
        } catch (const OutputError&) {
            ::unlink(draft.c_str());
            throw;
        }
    }

private:
    fs::path folder_;
    std::string extension_;
    std::int64_t last_us_ = 0;
};

}  // namespace

std::unique_ptr<Link> file_link(fs::path path, bool at_once) {
    return std::make_unique<FileLink>(std::move(path), at_once);
}

std::unique_ptr<Link> folder_link(fs::path folder, std::string extension) {
    return std::make_unique<FolderLink>(std::move(folder), std::move(extension));
}

}  // namespace hd
