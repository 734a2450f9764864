#pragma once

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string_view>

namespace hd {

/// A buffered file being written. Every failure is an OutputError with the path and the system's reason.
class TextFile {
public:
    explicit TextFile(std::filesystem::path path);

    void write(std::string_view text);
    /// The file is whole only once this has returned: a full disk may show no earlier.
    void close();

private:
    struct Closer {
        void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
    };
    std::filesystem::path path_;
    std::unique_ptr<std::FILE, Closer> file_;
};

/// Writes a whole TextFile.
void write_file(const std::filesystem::path& path, std::string_view text);

/// Returns once a file, or the names in a folder, would outlast a power cut.
void flush_to_disk(const std::filesystem::path& path);

/// Makes a folder with its parents, and returns whether it is new.
bool make_folder(const std::filesystem::path& folder);

/// Throws OutputError for `path`, with `error` (by default errno) as the reason.
[[noreturn]] void cannot_write(const std::filesystem::path& path, int error = errno);

}  // namespace hd
