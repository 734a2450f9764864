#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "pipeline/base/io/file.hpp"

namespace hd::input {

inline constexpr std::int64_t fits_block_bytes = 2880;

/// Where a column lies in each row of a binary table. It needs no library to read.
struct FitsColumn {
    char type = 0;            ///< the TFORM letter; 0 if there is no such column
    std::int64_t offset = 0;  ///< bytes from the start of the row
    std::int64_t count = 0;   ///< elements
    double scale = 1;         ///< with `zero`: value = stored * scale + zero
    double zero = 0;

    [[nodiscard]] bool is_real() const { return type == 'E' || type == 'D'; }

    /// The first out.size() values of a real column, in the row that begins at byte `row_start`.
    void read(const File& file, std::int64_t row_start, std::span<double> out) const;
};

/// The structure of a FITS file, through CFITSIO. One thread at a time holds one; the others wait.
class FitsFile {
public:
    /// Opens the primary header of `file`, which must outlive this. Its name is never taken as CFITSIO's syntax.
    explicit FitsFile(const File& file);
    FitsFile(const FitsFile&) = delete;
    FitsFile& operator=(const FitsFile&) = delete;
    ~FitsFile();

    /// Moves on to a binary table. False if there is none of that name.
    bool move_to_table(std::string_view name);

    /// A keyword of the current header, trimmed; empty if it is absent.
    [[nodiscard]] std::string text(const char* key) const;

    /// A keyword as a number, even if written as a string; nothing if it is absent or unset, such as '*'.
    [[nodiscard]] std::optional<double> number(const char* key) const;

    [[nodiscard]] FitsColumn column(const char* name) const;

    /// The byte at which the current table's first row begins.
    [[nodiscard]] std::int64_t table_start() const;

private:
    struct Handle;
    std::unique_ptr<Handle> handle_;
};

}  // namespace hd::input
