#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/base/io/descriptor.hpp"
#include "pipeline/base/text/table.hpp"

namespace hd {

/// A CSV file that grows by whole lines for months, while people move, edit and replace it. Failures to write are
/// thrown as OutputError.
///
/// A file that has only some of the columns is given the rest, empty. One that has other columns, or has grown to
/// `most_bytes`, is renamed to NAME.UTC.csv, and a new one is begun.
class GrowingTable {
public:
    /// `columns` is the first line, without its end.
    GrowingTable(std::filesystem::path path, std::string columns, std::int64_t most_bytes = std::int64_t{256} << 20);

    /// Takes whole lines, or none. Rows that an editor has left out at the end, having come since it read the file,
    /// are written again first.
    void append(std::string_view lines);

    /// Reads the last file that was renamed, and the present one, as far as they have all of `names`. `visit` is given
    /// each row, and the places of those columns. Throws InputError.
    void each_row(const std::vector<std::string_view>& names,
                  const std::function<void(const input::TableRow&, const std::vector<std::size_t>&)>& visit) const;

private:
    void open();
    [[nodiscard]] std::int64_t size() const;
    [[nodiscard]] std::string read(std::int64_t at, std::int64_t bytes) const;
    [[nodiscard]] std::string end_last_line(std::string_view first_line);
    bool convert();
    void set_aside();
    void write(std::string_view text);

    std::filesystem::path path_;
    std::string columns_;
    std::int64_t most_bytes_;
    Descriptor file_;
    std::int64_t size_ = 0;  ///< as this left it
    std::string recent_;     ///< the last lines, after a line end
};

}  // namespace hd
