// Reads the rows of PSRFITS files as one observation. Rows are numbered on the observation's own grid, where a dropped
// row still has its number.

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>

#include "pipeline/input/files/checks.hpp"
#include "pipeline/input/files/flat_source.hpp"
#include "pipeline/input/files/psrfits.hpp"

namespace hd::input {
namespace {

/// Rows that follow each other both in a file and in time.
struct Run {
    std::int64_t first = 0;  ///< in the observation
    std::int64_t count = 0;
    std::size_t table = 0;
    std::int64_t first_in_table = 0;

    [[nodiscard]] std::int64_t end() const { return first + count; }
};

/// A row's place in time, in rows from the first of its file.
std::int64_t place_of(const Subints& table, std::int64_t row) {
    const double seconds = table.row_begin_s(row) - table.piece.begin_s;
    const double place = seconds / table.piece.grid_s;
    if (!(std::abs(place) < 0x1p40 && std::abs(place - std::round(place)) < 0.25)) {
        refuse(table.file.name(),
               "row {} begins {} s after the first, which is no multiple of NSBLK x TBIN = {} s. Correct OFFS_SUB or "
               "TBIN.",
               row + 1, seconds, table.piece.grid_s);
    }
    return std::llround(place);
}

[[noreturn]] void refuse_order(const Subints& table, std::int64_t row) {
    refuse(table.file.name(), "OFFS_SUB repeats or steps back near row {}. Put the rows in time order.", row + 1);
}

/// Appends a table's runs. Rows have no gap between them if their places are as far apart as their numbers, so
/// bisection finds each gap from a few rows. Every row's place is checked when it is read.
void find_runs(const Subints& table, std::size_t index, std::int64_t first, std::vector<Run>& runs) {
    const std::int64_t last = table.rows - 1;
    const std::int64_t all_dropped = place_of(table, last) - last;
    std::int64_t dropped = 0;
    for (std::int64_t row = 0; row <= last;) {
        const std::int64_t now_dropped = place_of(table, row) - row;
        if (now_dropped < dropped) refuse_order(table, row);
        dropped = now_dropped;
        std::int64_t inside = dropped == all_dropped ? last : row;
        for (std::int64_t beyond = last; beyond - inside > 1;) {
            const std::int64_t middle = (inside + beyond) / 2;
            (place_of(table, middle) - middle == dropped ? inside : beyond) = middle;
        }
        runs.push_back(
            {.first = first + row + dropped, .count = inside + 1 - row, .table = index, .first_in_table = row});
        row = inside + 1;
    }
}

class PsrfitsSource final : public DescribedSource {
public:
    PsrfitsSource(Header header, Packing packing, std::vector<Subints> tables, std::vector<Run> runs)
        : DescribedSource(std::move(header), packing), tables_(std::move(tables)), runs_(std::move(runs)) {}

    void read(std::int64_t first, std::int64_t count, std::byte* out) const override {
        check_read(first, count);
        const std::int64_t row_bytes = bytes(packing().row_samples);
        const std::int64_t end = bytes(first) + bytes(count);
        for (std::int64_t at = bytes(first); at < end;) {
            const std::int64_t within = at % row_bytes;
            const std::int64_t wanted = std::min(row_bytes - within, end - at);
            std::int64_t held = 0;
            if (const auto [table, row] = locate(at / row_bytes); table != nullptr) {
                const std::int64_t valid = row == table->rows - 1 ? bytes(table->last_samples) : row_bytes;
                held = std::clamp<std::int64_t>(valid - within, 0, wanted);
                table->file.read(table->row_start(row) + table->data.offset + within, {out, out + held});
            }
            out = std::fill_n(out + held, wanted - held, std::byte{0});
            at += wanted;
        }
    }

    void read_scales(std::int64_t number, std::span<float> scale, std::span<float> offset) const override {
        const std::size_t channels = header().channels();
        const std::size_t values = channels * packing().summed;
        std::ranges::fill(scale, 0);
        std::ranges::fill(offset, 0);
        const auto [table, row] = locate(number);
        if (table == nullptr) return;
        // A column of one value for each channel serves every product.
        const auto read_column = [&](const FitsColumn& column, double absent) {
            std::vector<double> all(values, absent);
            if (column.type == 0) return all;
            const std::size_t stored = std::min<std::size_t>(column.count, values);
            column.read(table->file, table->row_start(row), std::span(all).first(stored));
            std::copy_n(all.data(), values - stored, all.data() + stored);
            return all;
        };
        const std::vector<double> scales = read_column(table->scales, 1);
        const std::vector<double> offsets = read_column(table->offsets, 0);
        const std::vector<double> weights = read_column(table->weights, 1);
        const double zero = table->data.zero - table->zero_off;
        for (std::size_t c = 0; c < channels; ++c) {
            bool usable = true;
            for (std::size_t i = c; i < values; i += channels) {
                scale[i] = static_cast<float>(table->data.scale * scales[i] * weights[i]);
                offset[i] = static_cast<float>((zero * scales[i] + offsets[i]) * weights[i]);
                usable = usable && weights[i] >= 0 && std::isfinite(scale[i]) && std::isfinite(offset[i]);
            }
            for (std::size_t i = c; i < values && !usable; i += channels) scale[i] = offset[i] = 0;
        }
    }

private:
    /// The table and row that hold a row of the observation; no table if it was dropped.
    [[nodiscard]] std::pair<const Subints*, std::int64_t> locate(std::int64_t number) const {
        const auto run = std::ranges::upper_bound(runs_, number, {}, &Run::end);
        if (run == runs_.end() || number < run->first) return {nullptr, 0};
        const Subints& table = tables_[run->table];
        const std::int64_t row = run->first_in_table + number - run->first;
        if (place_of(table, row) - place_of(table, run->first_in_table) != number - run->first)
            refuse_order(table, row);
        return {&table, row};
    }

    std::vector<Subints> tables_;
    std::vector<Run> runs_;
};

void log_faults(const Subints& table) {
    if (table.rows < table.stated_rows) {
        spdlog::warn("{}: the file is cut short after {} of its {} rows.", table.file.name(), table.rows,
                     table.stated_rows);
    }
    const Piece& piece = table.piece;
    const double slip = std::remainder(table.row_begin_s(table.rows - 1) - piece.begin_s, piece.grid_s);
    if (std::abs(slip) > 2 * piece.slack_s) {
        spdlog::warn("{}: by its last row, OFFS_SUB and TBIN disagree by {:g} s. Times follow TBIN.", table.file.name(),
                     slip);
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

    std::vector<Run> runs;
    const Piece& opening = tables.front().piece;
    double held_rows = 0;
    for (std::size_t i = 0; i < tables.size(); ++i) {
        const Piece& piece = tables[i].piece;
        const double place =
            (seconds_between(opening.origin, piece.origin) + piece.begin_s - opening.begin_s) / piece.grid_s;
        if ((place + (piece.end_s - piece.begin_s) / piece.grid_s) * static_cast<double>(row_bytes) > max_bytes) {
            refuse(tables[i].file.name(),
                   "with its gaps the observation is over the limit of {} bytes. Correct OFFS_SUB.", max_bytes);
        }
        if (!runs.empty() && std::llround(place) < runs.back().end()) refuse_order(tables[i], 0);
        find_runs(tables[i], i, std::llround(place), runs);
        log_faults(tables[i]);
        held_rows += static_cast<double>(tables[i].rows);
    }
    header.samples = (runs.back().end() - 1) * packing.row_samples + tables.back().last_samples;
    check_gaps(header, (static_cast<double>(runs.back().end()) - held_rows) * packing.row_samples);
    return std::make_unique<PsrfitsSource>(std::move(header), packing, std::move(tables), std::move(runs));
}

}  // namespace hd::input
