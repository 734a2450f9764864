#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include "pipeline/base/io/descriptor.hpp"

namespace hd::input {

/// "NAME#BEGIN-END", which stands for those bytes of a file, the last excluded, unless a file has that very name.
std::string name_of_part(const std::string& file, std::int64_t begin, std::int64_t end);

/// The file that such a name is a part of; any other name as it is.
std::filesystem::path whole_file(const std::filesystem::path& path);

/// A regular file or a part of one, read by position from any number of threads. Failures are thrown as InputError.
class File {
public:
    explicit File(const std::filesystem::path& path);

    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] std::int64_t size() const { return size_; }
    /// Where a part begins in its file.
    [[nodiscard]] std::int64_t first_byte() const { return first_byte_; }

    /// Fills all of `out`.
    void read(std::int64_t offset, std::span<std::byte> out) const;

    /// The first `limit` bytes, or the whole of a shorter file.
    [[nodiscard]] std::string head(std::int64_t limit) const;

    /// Gives the descriptor back, so that each read opens the file anew. An observation may be split over more files
    /// than a process may hold open.
    void rest() { descriptor_ = {}; }

private:
    std::string name_;
    std::filesystem::path absolute_;
    std::int64_t first_byte_ = 0, size_ = 0;
    Descriptor descriptor_;
};

}  // namespace hd::input
