// Reads the rows of PSRFITS files as one observation, in which each row has its place to the nearest spectrum.

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>

#include "pipeline/input/files/checks.hpp"
#include "pipeline/input/files/flat_source.hpp"
#include "pipeline/input/files/psrfits.hpp"
#include "pipeline/input/files/values.hpp"

namespace hd::input {
namespace {

/// Rows that follow each other both in a file and in time.
struct RowRange {
    std::size_t table = 0;
    std::int64_t first_row = 0, last_row = 0;
    std::int64_t first = 0, end = 0;  ///< spectra of the observation
};

/// Seconds by which row `last` begins later than it would with no gap after row `first`.
double lateness(const Subints& table, std::int64_t first, std::int64_t last) {
    return table.row_begin_s(last) - table.row_begin_s(first) - static_cast<double>(last - first) * table.row_s;
}

/// What lateness is no gap: OFFS_SUB may jitter, and TBIN may be rounded. A few typical rows show by how much.
double timing_error_s(const Subints& table) {
    std::vector<double> errors;
    for (std::int64_t row = 1; row < std::min<std::int64_t>(table.rows, 32); ++row) {
        const double error = std::abs(std::remainder(lateness(table, row - 1, row), table.row_s));
        errors.push_back(std::isfinite(error) ? error : 0);
    }
    std::ranges::sort(errors);
    return table.piece.slack_s + (errors.size() < 2 ? 0 : 8 * errors[(errors.size() - 1) / 2]);
}

[[noreturn]] void refuse_order(const Subints& table, std::int64_t row) {
    refuse(table.file.name(), "OFFS_SUB repeats or steps back near row {}. Put the rows in time order.", row + 1);
}

/// Appends the rows in (first, last] that follow a gap. Bisection finds each from a few rows.
void find_gaps(const Subints& table, std::int64_t first, std::int64_t last, double error_s,
               std::vector<std::int64_t>& after_gaps) {
    const double late = lateness(table, first, last);
    if (std::abs(late) <= error_s) return;
    if (last - first > 1) {
        find_gaps(table, first, (first + last) / 2, error_s, after_gaps);
        find_gaps(table, (first + last) / 2, last, error_s, after_gaps);
    } else if (late > 0) {
        after_gaps.push_back(last);
    } else if (!(late > -table.row_s / 4)) {
        refuse_order(table, last);
    }
}

/// Within a range, times follow TBIN.
void check_drift(const Subints& table, const RowRange& range, double error_s) {
    const double late = lateness(table, range.first_row, range.last_row);
    if (!(std::abs(late) < table.row_s / 4)) {
        refuse(table.file.name(),
               "rows {} to {} lie {} s apart on average, which is no multiple of NSBLK x TBIN = {} s. Correct OFFS_SUB "
               "or TBIN.",
               range.first_row + 1, range.last_row + 1,
               table.row_s + late / static_cast<double>(range.last_row - range.first_row), table.row_s);
    }
    if (std::abs(late) > error_s + table.piece.slack_s) {
        spdlog::warn("{}: by row {}, OFFS_SUB and TBIN disagree by {:g} s. Times follow TBIN.", table.file.name(),
                     range.last_row + 1, late);
    }
}

/// The ranges of all tables, in order.
std::vector<RowRange> place_rows(std::span<const Subints> tables, const Header& header, const Packing& packing) {
    const auto most_spectra = static_cast<double>(max_bytes) / static_cast<double>(packing.bytes(1, header.channels()));
    std::vector<RowRange> ranges;
    double last_end_s = 0;  // by OFFS_SUB
    for (std::size_t index = 0; index < tables.size(); ++index) {
        const Subints& table = tables[index];
        const auto since_start = [&](std::int64_t row) {
            return seconds_between(header.start, table.piece.origin) + table.row_begin_s(row);
        };
        const double error_s = timing_error_s(table);
        std::vector<std::int64_t> edges{0};
        find_gaps(table, 0, table.rows - 1, error_s, edges);
        edges.push_back(table.rows);
        for (std::size_t i = 1; i < edges.size(); ++i) {
            RowRange range{.table = index, .first_row = edges[i - 1], .last_row = edges[i] - 1};
            check_drift(table, range, error_s);
            const auto before = static_cast<double>(ranges.empty() ? 0 : ranges.back().end);
            const double gap_s = since_start(range.first_row) - last_end_s;
            const bool whole_rows = std::abs(std::remainder(gap_s, table.row_s)) <= error_s;
            const double place = whole_rows ? before + std::round(gap_s / table.row_s) * packing.row_samples
                                            : since_start(range.first_row) / header.tsamp;
            if (!(place < most_spectra)) {
                refuse(table.file.name(),
                       "with its gaps the observation is over the limit of {} bytes. Correct OFFS_SUB.", max_bytes);
            }
            const std::int64_t in_last = edges[i] == table.rows ? table.last_samples : packing.row_samples;
            range.first = std::llround(std::max(place, before));
            range.end = range.first + (range.last_row - range.first_row) * packing.row_samples + in_last;
            last_end_s = since_start(range.last_row) + static_cast<double>(in_last) * header.tsamp;
            ranges.push_back(range);
        }
    }
    return ranges;
}

/// Delivers the data as they are stored where all rows begin at multiples of their length. After any other gap a row's
/// scales would not fit a row of the Packing, so it delivers total intensity in floats.
class PsrfitsSource final : public DescribedSource {
public:
    PsrfitsSource(Header header, Packing stored, std::vector<Subints> tables, std::vector<RowRange> ranges)
        : DescribedSource(std::move(header), delivered(stored, ranges)),
          stored_(stored),
          tables_(std::move(tables)),
          ranges_(std::move(ranges)) {}

    void read(std::int64_t first, std::int64_t count, std::byte* out) const override {
        check_read(first, count);
        // Rows begin on a byte, as does `first`.
        std::byte* done = out;
        const std::int64_t end = first + count;
        for (auto range = range_at(first); range != ranges_.end() && range->first < end; ++range) {
            for (std::int64_t at = std::max(first, range->first); at < std::min(end, range->end);) {
                const std::int64_t within = (at - range->first) % stored_.row_samples;
                const std::int64_t spectra = std::min({stored_.row_samples - within, end - at, range->end - at});
                std::byte* const place = out + bytes(at - first);
                std::fill(done, place, std::byte{0});
                const Subints& table = tables_[range->table];
                if (packing() == stored_) {
                    table.file.read(data_at(table, row_at(*range, at), within), {place, place + bytes(spectra)});
                } else {
                    read_intensity(table, row_at(*range, at), within, spectra, place);
                }
                done = place + bytes(spectra);
                at += spectra;
            }
        }
        std::fill(done, out + bytes(count), std::byte{0});
    }

    void read_scales(std::int64_t row, std::span<float> scale, std::span<float> offset) const override {
        const std::int64_t at = row * stored_.row_samples;
        if (const auto range = range_at(at); range != ranges_.end() && range->first <= at)
            return read_row_scales(tables_[range->table], row_at(*range, at), scale, offset);
        std::ranges::fill(scale, 0);
        std::ranges::fill(offset, 0);
    }

private:
    static Packing delivered(const Packing& stored, const std::vector<RowRange>& ranges) {
        const auto fits = [&](const RowRange& range) { return range.first % stored.row_samples == 0; };
        return std::ranges::all_of(ranges, fits) ? stored : Packing{.bits = 32, .kind = SampleKind::floating};
    }

    /// The first that ends after this spectrum.
    [[nodiscard]] std::vector<RowRange>::const_iterator range_at(std::int64_t spectrum) const {
        return std::ranges::upper_bound(ranges_, spectrum, {}, &RowRange::end);
    }

    /// The row that holds a spectrum. Bisection has not seen every row's time, so this checks it.
    [[nodiscard]] std::int64_t row_at(const RowRange& range, std::int64_t spectrum) const {
        const Subints& table = tables_[range.table];
        const std::int64_t row = range.first_row + (spectrum - range.first) / stored_.row_samples;
        if (!(std::abs(lateness(table, range.first_row, row)) < table.row_s / 2)) refuse_order(table, row);
        return row;
    }

    /// The byte in which spectrum `within` of a row begins.
    [[nodiscard]] std::int64_t data_at(const Subints& table, std::int64_t row, std::int64_t within) const {
        return table.row_start(row) + table.data.offset + stored_.bytes(within, header().channels());
    }

    void read_intensity(const Subints& table, std::int64_t row, std::int64_t within, std::int64_t spectra,
                        std::byte* out) const {
        const std::int64_t channels = header().channels();
        const std::int64_t lead = within % 8;
        std::vector<std::byte> raw(stored_.bytes(lead + spectra, header().channels()));
        table.file.read(data_at(table, row, within - lead), raw);
        std::vector<float> scale(channels * stored_.summed);
        std::vector<float> offset(scale.size());
        read_row_scales(table, row, scale, offset);
        const Values values(raw, stored_);
        for (std::int64_t t = lead; t < lead + spectra; ++t) {
            for (std::int64_t c = 0; c < channels; ++c, out += sizeof(float)) {
                double sum = 0;
                for (std::int64_t i = c; i < std::ssize(scale); i += channels)
                    sum += values.at(t * stored_.products * channels + i, stored_.kind) * scale[i] + offset[i];
                const auto total = static_cast<float>(sum);
                std::memcpy(out, &total, sizeof total);
            }
        }
    }

    void read_row_scales(const Subints& table, std::int64_t row, std::span<float> scale,
                         std::span<float> offset) const {
        const std::size_t channels = header().channels();
        const std::size_t values = channels * stored_.summed;
        // A column of one value for each channel serves every product.
        const auto read_column = [&](const FitsColumn& column, double absent) {
            std::vector<double> all(values, absent);
            if (column.type == 0) return all;
            const std::size_t stored = std::min<std::size_t>(column.count, values);
            column.read(table.file, table.row_start(row), std::span(all).first(stored));
            std::copy_n(all.data(), values - stored, all.data() + stored);
            return all;
        };
        const std::vector<double> scales = read_column(table.scales, 1);
        const std::vector<double> offsets = read_column(table.offsets, 0);
        const std::vector<double> weights = read_column(table.weights, 1);
        const double zero = table.data.zero - table.zero_off;
        for (std::size_t c = 0; c < channels; ++c) {
            bool usable = true;
            for (std::size_t i = c; i < values; i += channels) {
                scale[i] = static_cast<float>(table.data.scale * scales[i] * weights[i]);
                offset[i] = static_cast<float>((zero * scales[i] + offsets[i]) * weights[i]);
                usable = usable && weights[i] >= 0 && std::isfinite(scale[i]) && std::isfinite(offset[i]);
            }
            for (std::size_t i = c; i < values && !usable; i += channels) scale[i] = offset[i] = 0;
        }
    }

    Packing stored_;
    std::vector<Subints> tables_;
    std::vector<RowRange> ranges_;
};

void check_length(const Subints& table) {
    if (table.rows < table.stated_rows) {
        spdlog::warn("{}: the file is cut short after {} of its {} rows.", table.file.name(), table.rows,
                     table.stated_rows);
    }
    constexpr std::string_view fits_start = "SIMPLE  =";
    const std::int64_t end = (table.row_start(table.rows) + fits_block_bytes - 1) / fits_block_bytes * fits_block_bytes;
    if (end + fits_block_bytes > table.file.size()) return;
    std::string after(fits_start.size(), ' ');
    table.file.read(end, std::as_writable_bytes(std::span(after)));
    if (after == fits_start) {
        refuse(table.file.name(), "a second FITS file begins at byte {}. Name the files that this one was made of.",
               end);
    }
}

}  // namespace

std::unique_ptr<Source> open_psrfits(std::span<const std::filesystem::path> files, const InputOptions& options) {
    auto [first, header, packing, doubts] = describe_psrfits(File(files.front()));
    const std::int64_t data_start = first.row_start(first.rows / 2) + first.data.offset;
    const std::int64_t row_bytes = packing.bytes(packing.row_samples, header.channels());
    packing = settle_packing(header, packing, doubts,
                             sample_spectra(first.file, data_start, data_start + row_bytes, header, packing), options);

    std::vector<Subints> tables;
    tables.push_back(std::move(first));
    for (const auto& file : files.subspan(1)) {
        tables.push_back(describe_psrfits(File(file)).table);
        if (tables.size() > max_open_files) tables.back().file.rest();
    }

    std::ranges::for_each(tables, check_length);
    std::vector<RowRange> ranges = place_rows(tables, header, packing);
    std::int64_t missing = header.samples = ranges.back().end;
    for (const RowRange& range : ranges) missing -= range.end - range.first;
    check_gaps(header, static_cast<double>(missing));
    return std::make_unique<PsrfitsSource>(std::move(header), packing, std::move(tables), std::move(ranges));
}

}  // namespace hd::input
