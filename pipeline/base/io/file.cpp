#include "pipeline/base/io/file.hpp"

#include <fcntl.h>
#include <spdlog/fmt/fmt.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <optional>
#include <system_error>

#include "hd/error.hpp"

namespace hd::input {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

struct FileRange {
    std::filesystem::path file;
    std::int64_t begin = 0, end = INT64_MAX;
};

FileRange range_of(const std::filesystem::path& path) {
    const std::string_view name = path.native();
    const std::size_t mark = name.rfind('#');
    std::error_code unknown;
    if (mark == std::string_view::npos || std::filesystem::exists(path, unknown)) return {path};
    FileRange range{name.substr(0, mark)};
    const char* const dash = std::from_chars(name.begin() + mark + 1, name.end(), range.begin).ptr;
    if (dash != name.end()) std::from_chars(dash + 1, name.end(), range.end);
    const bool is_part =
        range.begin >= 0 && range.begin < range.end && name == name_of_part(range.file, range.begin, range.end);
    return is_part ? range : FileRange{path};
}

}  // namespace

std::string name_of_part(const std::string& file, std::int64_t begin, std::int64_t end) {
    return fmt::format("{}#{}-{}", file, begin, end);
}

std::filesystem::path whole_file(const std::filesystem::path& path) { return range_of(path).file; }

File::File(const std::filesystem::path& path) : name_(path.string()) {
    const FileRange range = range_of(path);
    struct stat status{};
    if (::stat(range.file.c_str(), &status) != 0)
        throw InputError(fmt::format("{}: cannot open it: {}.", name_, last_error()));
    if (S_ISDIR(status.st_mode)) throw InputError(fmt::format("{}: this is a folder. Name the files in it.", name_));
    if (!S_ISREG(status.st_mode))
        throw InputError(fmt::format("{}: this is a pipe or a device. Save its data to a file first.", name_));
    first_byte_ = std::min<std::int64_t>(range.begin, status.st_size);
    size_ = std::min<std::int64_t>(range.end, status.st_size) - first_byte_;
    absolute_ = std::filesystem::absolute(range.file);
    descriptor_ = Descriptor(::open(range.file.c_str(), O_RDONLY | O_CLOEXEC));
    if (!descriptor_) throw InputError(fmt::format("{}: cannot open it: {}.", name_, last_error()));
}

void File::read(std::int64_t offset, std::span<std::byte> out) const {
    const auto reopened = descriptor_ ? std::nullopt : std::optional<File>(absolute_);
    const int descriptor = (reopened ? reopened->descriptor_ : descriptor_).get();
    while (!out.empty()) {
        const ssize_t got = ::pread(descriptor, out.data(), out.size(), first_byte_ + offset);
        if (got < 0 && errno == EINTR) continue;
        if (got < 0) throw InputError(fmt::format("{}: cannot read at byte {}: {}.", name_, offset, last_error()));
        if (got == 0)
            throw InputError(fmt::format("{}: there is no byte {}, though it had {} when opened. Has it changed?",
                                         name_, offset, size_));
        offset += got;
        out = out.subspan(got);
    }
}

std::string File::head(std::int64_t limit) const {
    std::string bytes(std::min(limit, size_), '\0');
    read(0, std::as_writable_bytes(std::span(bytes)));
    return bytes;
}

}  // namespace hd::input
