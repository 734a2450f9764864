#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include "pipeline/base/io/descriptor.hpp"

namespace hd::input {

/// A regular file, read by position from any number of threads. Failures are thrown as InputError.
class File {
public:
    explicit File(const std::filesystem::path& path);

    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] std::int64_t size() const { return size_; }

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
    std::int64_t size_ = 0;
    Descriptor descriptor_;
};

}  // namespace hd::input
