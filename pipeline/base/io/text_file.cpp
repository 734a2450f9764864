#include "pipeline/base/io/text_file.hpp"

#include <fcntl.h>

#include <system_error>
#include <utility>

#include "hd/error.hpp"
#include "pipeline/base/io/descriptor.hpp"

namespace hd {

void cannot_write(const std::filesystem::path& path, int error) {
    const bool full = error == ENOSPC || error == EDQUOT || error == EFBIG;
    throw OutputError("Cannot write " + path.string() + ": " + std::generic_category().message(error) +
                      (full ? ". Make room, or choose another folder." : ". Choose a folder that you can write to."));
}

TextFile::TextFile(std::filesystem::path path) : path_(std::move(path)), file_(std::fopen(path_.c_str(), "we")) {
    if (!file_) cannot_write(path_);
}

void TextFile::write(std::string_view text) {
    if (std::fwrite(text.data(), 1, text.size(), file_.get()) != text.size()) cannot_write(path_);
}

void TextFile::close() {
    if (std::fclose(file_.release()) != 0) cannot_write(path_);
}

void flush_to_disk(const std::filesystem::path& path) {
    const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file || (::fsync(file.get()) != 0 && errno != EINVAL && errno != EOPNOTSUPP)) cannot_write(path);
}

bool make_folder(const std::filesystem::path& folder) {
    std::error_code error;
    const bool made = !folder.empty() && std::filesystem::create_directories(folder, error);
    if (error) cannot_write(folder, error.value());
    return made;
}

void write_file(const std::filesystem::path& path, std::string_view text) {
    TextFile file(path);
    file.write(text);
    file.close();
}

}  // namespace hd
