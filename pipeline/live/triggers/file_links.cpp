#include <fcntl.h>
#include <spdlog/fmt/fmt.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <utility>

#include "hd/error.hpp"
#include "pipeline/base/io/descriptor.hpp"
#include "pipeline/base/io/text_file.hpp"
#include "pipeline/base/text/text.hpp"
#include "pipeline/live/triggers/link.hpp"

namespace hd {
namespace {

namespace fs = std::filesystem;

class FileLink final : public Link {
public:
    FileLink(fs::path path, bool json, std::int64_t most_bytes = 0)
        : path_(std::move(path)), json_(json), most_bytes_(most_bytes) {
        if (std::error_code unknown; json && !fs::is_fifo(path_, unknown)) open();
    }

    [[nodiscard]] bool joins() const override { return true; }

    void deliver(std::string_view body, Deadline /*deadline*/) override {
        if (most_bytes_ > 0 && file_.is_at(path_) && ::lseek(file_.get(), 0, SEEK_END) >= most_bytes_) {
            const fs::path older = fs::path(path_).replace_extension(".1" + path_.extension().string());
            if (std::rename(path_.c_str(), older.c_str()) != 0) cannot_write(older);
        }
        if (!file_.is_at(path_)) open();
        for (std::size_t written = 0; written < body.size();) {
            const ssize_t count = ::write(file_.get(), body.data() + written, body.size() - written);
            if (count < 0) fail(static_cast<off_t>(written));
            written += static_cast<std::size_t>(count);
        }
    }

private:
    /// Lines appended to a recording or a table would spoil it, by whatever name or link it is reached. Only the
    /// program's own output may hold other things.
    void check_content(const Descriptor& file) const {
        if (std::error_code unknown; !fs::is_regular_file(path_, unknown)) return;
        if (file.is_at("/dev/stdout") || file.is_at("/dev/stderr")) return;
        std::string start(64, ' ');
        std::ifstream(path_).read(start.data(), std::ssize(start));
        const std::string_view text = input::trim(start);
        const auto is_text = [](unsigned char c) { return c >= ' ' || input::blanks.find(c) != std::string::npos; };
        if (text.empty() || (text.starts_with('{') && std::ranges::all_of(text, is_text))) return;
        throw OutputError(path_.string() +
                          " holds something other than JSON lines. Give the triggers a file of their own.");
    }

    void open() {
        file_ = {};
        make_folder(path_.parent_path());
        // A pipe without a reader fails, where it would otherwise wait for one.
        Descriptor file(::open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0666));
        if (!file || ::fcntl(file.get(), F_SETFL, O_APPEND) != 0) cannot_write(path_);
        if (json_) check_content(file);
        file_ = std::move(file);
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
    bool json_;
    std::int64_t most_bytes_;  ///< 0 is no limit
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

std::unique_ptr<Link> file_link(fs::path path) { return std::make_unique<FileLink>(std::move(path), false); }

std::unique_ptr<Link> log_link(fs::path path, std::int64_t most_bytes) {
    return std::make_unique<FileLink>(std::move(path), false, most_bytes);
}

std::unique_ptr<Link> json_file_link(fs::path path) { return std::make_unique<FileLink>(std::move(path), true); }

std::unique_ptr<Link> folder_link(fs::path folder, std::string extension) {
    return std::make_unique<FolderLink>(std::move(folder), std::move(extension));
}

}  // namespace hd
