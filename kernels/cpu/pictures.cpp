#include "kernels/cpu/pictures.hpp"

#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pictures.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace hd::kernels::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, picture_vector>;
using Vector = hn::Vec<Floats>;
constexpr Floats floats;
constexpr int lanes = static_cast<int>(hn::MaxLanes(floats));

void split_cut(const CutSums* sums, float to_sigma, const CellsOf<float>& clean, const CellsOf<float>& plain) {
    const std::ptrdiff_t bins = clean.bins;
    const std::ptrdiff_t cells = clean.rows * bins;
    for (std::ptrdiff_t first = 0; first < cells; first += bins) {
        Vector highest = hn::Zero(floats);
        for (std::ptrdiff_t i = first; i < first + bins; i += lanes) {
            // A GPU has just written them, so they are in no cache.
            for (int line = 0; line < lanes; line += 4)
                __builtin_prefetch(sums + lesser(i + 256, cells - lanes) + line);
            Vector as_came, count, cleaned, weight;
            hn::LoadInterleaved4(floats, &sums[i].plain, as_came, count, cleaned, weight);
            weight = hn::Mul(weight, hn::Set(floats, 1 / full_weight));
            hn::StoreU(hn::Mul(cleaned, hn::Set(floats, to_sigma / full_weight)), floats, clean.values + i);
            hn::StoreU(weight, floats, clean.weights + i);
            hn::StoreU(hn::Mul(as_came, hn::Set(floats, to_sigma)), floats, plain.values + i);
            hn::StoreU(count, floats, plain.weights + i);
            highest = hn::Max(highest, hn::Div(weight, hn::Max(count, hn::Set(floats, 1))));
        }
        const Vector learnt = hn::MaxOfLanes(floats, highest);
        for (std::ptrdiff_t i = first; i < first + bins; i += lanes) {
            for (float* at : {plain.values + i, plain.weights + i})
                hn::StoreU(hn::Mul(hn::LoadU(floats, at), learnt), floats, at);
        }
    }
}

/// 1 for those of the tile at `bin` that lie in [first, end), and otherwise 0.
HWY_INLINE Tile within(int bin, int first, int end) {
    const Tile bins = all(static_cast<float>(bin)) + Tile{0, 1, 2, 3, 4, 5, 6, 7};
    const Tile before_end = if_above(all(static_cast<float>(end)), bins, all(1), all(0));
    return if_above(all(static_cast<float>(first)), bins, all(0), before_end);
}

float sum_cells(const float* table, int rows, int bins, int first, int end) {
    Tile total = all(0);
    for (int bin = first / tile_samples * tile_samples; bin < end; bin += tile_samples) {
        const auto at = [&](std::ptrdiff_t row) HD_INLINE { return load_tile(table + row * bins + bin); };
        Tile sums = all(0);
        int row = 0;
        for (; row + 4 <= rows; row += 4) sums += at(row) + at(row + 1) + (at(row + 2) + at(row + 3));
        for (; row < rows; ++row) sums += at(row);
        total += sums * within(bin, first, end);
    }
    return sum_of(total);
}

void add_rows(const Cells& cells, float* values, float* weights) {
    for (int bin = 0; bin < cells.bins; bin += lanes) {
        Vector value = hn::Zero(floats);
        Vector weight = value;
        for (std::ptrdiff_t row = 0; row < cells.rows; ++row) {
            value = hn::Add(value, hn::LoadU(floats, cells.values + row * cells.bins + bin));
            weight = hn::Add(weight, hn::LoadU(floats, cells.weights + row * cells.bins + bin));
        }
        hn::StoreU(value, floats, values + bin);
        hn::StoreU(weight, floats, weights + bin);
    }
}

void sum_blocks(const Cells& cells, int length, float* values, float* weights) {
    const auto add = [&](int bin, const Tile& share, Tile& value, Tile& weight) HD_INLINE {
        for (std::ptrdiff_t row = 0; row < cells.rows; ++row) {
            value += load_tile(cells.values + row * cells.bins + bin) * share;
            weight += load_tile(cells.weights + row * cells.bins + bin) * share;
        }
    };
    const int rest = length % tile_samples;
    const Tile last = within(0, tile_samples - rest, tile_samples);
    for (int end = length; end <= cells.bins; end += length) {
        Tile value = all(0);
        Tile weight = value;
        for (int bin = end - length; bin + tile_samples <= end; bin += tile_samples) add(bin, all(1), value, weight);
        if (rest > 0) add(end - tile_samples, last, value, weight);
        *values++ = sum_of(value);
        *weights++ = sum_of(weight);
    }
}

void subtract_level(const CellsOf<float>& cells, float level) {
    for (int i = 0, count = cells.rows * cells.bins; i < count; i += lanes) {
        const Vector offset = hn::Mul(hn::LoadU(floats, cells.weights + i), hn::Set(floats, level));
        hn::StoreU(hn::Sub(hn::LoadU(floats, cells.values + i), offset), floats, cells.values + i);
    }
}

QuietCells sum_quiet(const Cells& cells, int first, int end, float limit) {
    Tile powers = all(0);
    Tile counts = all(0);
    for (std::ptrdiff_t row = 0; row < cells.rows; ++row) {
        for (int bin = 0; bin < cells.bins; bin += tile_samples) {
            const Tile weight = load_tile(cells.weights + row * cells.bins + bin);
            const Tile power = square(load_tile(cells.values + row * cells.bins + bin)) / greater(weight, all(0.5F));
            Tile quiet = if_above(weight, all(0.5F), if_above(all(limit), power, all(1), all(0)), all(0));
            if (bin < end && bin + tile_samples > first) quiet *= all(1) - within(bin, first, end);
            powers += power * quiet;
            counts += quiet;
        }
    }
    return {sum_of(powers), sum_of(counts)};
}

/// The bins that the boxes of picture_vector centres cover.
constexpr int box_window = picture_vector + widest_box;

/// Sums over the slices before one, of the values and of the weights.
template <int Bins>
struct alignas(64) Totals {
    std::array<std::array<float, Bins>, 2> of;
};

/// Adds a window of a row, which begins at bin `start` and may lie outside the picture.
HWY_INLINE void add_window(const float* row, int bins, int start, float* HWY_RESTRICT sums) {
    if (start >= 0 && start + box_window <= bins) [[likely]] {
        for (int i = 0; i < box_window; i += lanes)
            hn::Store(hn::Add(hn::Load(floats, sums + i), hn::LoadU(floats, row + start + i)), floats, sums + i);
    } else {
        for (int i = greater(-start, 0); i < lesser(box_window, bins - start); ++i) sums[i] += row[start + i];
    }
}

/// Of the centres from `centre` that fill a vector.
HWY_INLINE void try_boxes(const Cells& cells, const Boxes& boxes, int centre, Box& best) {
    std::array<Totals<box_window>, most_slices + 1> totals;  // written next
    totals[0] = {};
    for (int slice = 0; slice < most_slices; ++slice) {
        auto& [values, weights] = (totals[slice + 1] = totals[slice]).of;
        for (std::ptrdiff_t row = slice * cells.rows / most_slices; row < (slice + 1) * cells.rows / most_slices;
             ++row) {
            const int start = centre - widest_box / 2 + boxes.shifts[row];
            add_window(cells.values + row * cells.bins, cells.bins, start, values.data());
            add_window(cells.weights + row * cells.bins, cells.bins, start, weights.data());
        }
    }
    const int step = boxes.bands.size() == 1 ? most_slices : 1;
    std::array<Totals<picture_vector>, most_slices + 1> sums{};
    int width = 0;
    for (const int wanted : boxes.widths) {
        for (; width < wanted; ++width) {
            const int bin = widest_box / 2 + (width % 2 == 0 ? width / 2 : -(width + 1) / 2);
            for (int slice = step; slice <= most_slices; slice += step) {
                for (int table = 0; table < 2; ++table) {
                    for (int i = 0; i < picture_vector; ++i)
                        sums[slice].of[table][i] += totals[slice].of[table][bin + i];
                }
            }
        }
        for (const Slices& band : boxes.bands) {
            const float price = band.end - band.first < most_slices ? boxes.price : 0;
            for (int i = 0; i < picture_vector; i += lanes) {
                const auto sum_of = [&](int table) HD_INLINE {
                    return hn::Sub(hn::Load(floats, &sums[band.end].of[table][i]),
                                   hn::Load(floats, &sums[band.first].of[table][i]));
                };
                const auto tried = hn::FirstN(floats, greater(boxes.end_centre - centre - i, 0));
                const Vector power = hn::IfThenElseZero(tried, hn::Mul(sum_of(0), hn::Abs(sum_of(0))));
                const Vector weight = hn::Max(sum_of(1), hn::Set(floats, 1));
                // Dividing is slow, and is left for the few that may be better.
                const Vector needed = hn::Mul(weight, hn::Set(floats, 0.999F * (best.merit + price)));
                if (hn::AllFalse(floats, hn::Gt(power, needed))) [[likely]] {
                    continue;
                }
                const Vector merits = hn::Sub(hn::Div(power, weight), hn::Set(floats, price));
                const Vector highest = hn::MaxOfLanes(floats, merits);
                if (!(hn::GetLane(highest) > best.merit)) continue;
                const auto lane = static_cast<int>(hn::FindKnownFirstTrue(floats, hn::Eq(merits, highest)));
                best = {hn::GetLane(highest), band, width, centre + i + lane};
            }
        }
    }
}

bool find_better_box(const Cells& cells, const Boxes& boxes, Box& best) {
    Box found = best;
    for (int centre = boxes.first_centre; centre < boxes.end_centre; centre += picture_vector)
        try_boxes(cells, boxes, centre, found);
    return found.merit > std::exchange(best, found).merit;
}

}  // namespace
}  // namespace hd::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hd::kernels::cpu {

HWY_EXPORT(split_cut);
HWY_EXPORT(sum_cells);
HWY_EXPORT(add_rows);
HWY_EXPORT(sum_blocks);
HWY_EXPORT(subtract_level);
HWY_EXPORT(sum_quiet);
HWY_EXPORT(find_better_box);

void split_cut(const CutSums* sums, float to_sigma, const CellsOf<float>& clean, const CellsOf<float>& plain) {
    HWY_DYNAMIC_DISPATCH(split_cut)(sums, to_sigma, clean, plain);
}
float sum_cells(const float* table, int rows, int bins, int first, int end) {
    return HWY_DYNAMIC_DISPATCH(sum_cells)(table, rows, bins, first, end);
}
void add_rows(const Cells& cells, float* values, float* weights) {
    HWY_DYNAMIC_DISPATCH(add_rows)(cells, values, weights);
}
void sum_blocks(const Cells& cells, int length, float* values, float* weights) {
    HWY_DYNAMIC_DISPATCH(sum_blocks)(cells, length, values, weights);
}
void subtract_level(const CellsOf<float>& cells, float level) { HWY_DYNAMIC_DISPATCH(subtract_level)(cells, level); }
QuietCells sum_quiet(const Cells& cells, int first, int end, float limit) {
    return HWY_DYNAMIC_DISPATCH(sum_quiet)(cells, first, end, limit);
}
bool find_better_box(const Cells& cells, const Boxes& boxes, Box& best) {
    return HWY_DYNAMIC_DISPATCH(find_better_box)(cells, boxes, best);
}

}  // namespace hd::kernels::cpu
#endif
