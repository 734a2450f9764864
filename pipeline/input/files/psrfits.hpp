#pragma once

#include <memory>
#include <span>

#include "hd/input.hpp"
#include "pipeline/input/files/fits.hpp"
#include "pipeline/input/files/piece.hpp"
#include "pipeline/input/files/settle.hpp"

namespace hd::input {

/// The SUBINT table of one search-mode file.
struct Subints {
    explicit Subints(File opened) : file(std::move(opened)) {}

    File file;
    std::int64_t start = 0;  ///< byte of the first row
    std::int64_t row_bytes = 0;
    std::int64_t rows = 0;          ///< whole rows in the file
    std::int64_t stated_rows = 0;   ///< NAXIS2
    std::int64_t last_samples = 0;  ///< valid spectra in the last row
    double zero_off = 0;
    FitsColumn data, scales, offsets, weights;
    FitsColumn centres;         ///< OFFS_SUB; absent if it is not filled in, and then rows have no gaps
    double centres_from_s = 0;  ///< when in the observation OFFS_SUB is 0
    double row_s = 0;
    Piece piece;

    [[nodiscard]] std::int64_t row_start(std::int64_t row) const { return start + row * row_bytes; }

    /// Seconds from the start of the observation to the start of a row.
    [[nodiscard]] double row_begin_s(std::int64_t row) const;
};

struct PsrfitsFile {
    Subints table;
    Header header{};  ///< all but `samples`
    Packing packing{};
    Doubts doubts{};
};

/// Reads a file's headers and a few values of its first and last rows. Throws InputError.
PsrfitsFile describe_psrfits(File file);

/// Opens the files of one observation, which are in time order.
std::unique_ptr<Source> open_psrfits(std::span<const std::filesystem::path> files, const InputOptions& options);

}  // namespace hd::input
