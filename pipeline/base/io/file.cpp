#include "pipeline/base/io/file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <optional>
#include <system_error>

#include "pipeline/base/text/refuse.hpp"

namespace hd::input {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace

File::File(const std::filesystem::path& path) : name_(path.string()) {
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0) refuse(name_, "cannot open it: {}.", last_error());
    if (S_ISDIR(status.st_mode)) refuse(name_, "this is a folder. Name the files in it.");
    if (!S_ISREG(status.st_mode)) refuse(name_, "this is a pipe or a device. Save its data to a file first.");
    size_ = status.st_size;
    absolute_ = std::filesystem::absolute(path);
    descriptor_ = Descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!descriptor_) refuse(name_, "cannot open it: {}.", last_error());
}

void File::read(std::int64_t offset, std::span<std::byte> out) const {
    const auto reopened = descriptor_ ? std::nullopt : std::optional<File>(absolute_);
    const int descriptor = (reopened ? reopened->descriptor_ : descriptor_).get();
    while (!out.empty()) {
        const ssize_t got = ::pread(descriptor, out.data(), out.size(), offset);
        if (got < 0 && errno == EINTR) continue;
        if (got < 0) refuse(name_, "cannot read at byte {}: {}.", offset, last_error());
        if (got == 0)
            refuse(name_, "there is no byte {}, though it had {} when opened. Has it changed?", offset, size_);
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
