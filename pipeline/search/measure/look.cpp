#include "pipeline/search/measure/look.hpp"

#include <algorithm>
#include <array>
#include <numbers>

namespace hd {
namespace {

using kernels::cpu::Box;
using kernels::cpu::Slices;

constexpr int slices = kernels::most_slices;
constexpr int dm_steps = 3;  // on either side

/// What to try. A centre is the edge between two bins for an even width.
struct Boxes {
    std::vector<Slices> bands;
    std::vector<int> widths;
    Bins centres;
    float slope_step = 0, pivot = 0;  ///< bins for each unit of delay, about this delay
    std::vector<int> steps{0};
};

/// The best of them. A sub-band pays half a parameter's price.
struct BestBox : Box {
    int step = 0;
};

/// The bands that share at least half of themselves, or of the given rows, with those rows.
std::vector<Slices> bands_near(int rows, int first_row, int end_row, int bands) {
    std::vector<Slices> result{{0, slices}};
    if (bands > 1) result.reserve(std::size_t{4} * slices);
    for (const int size : {12, 8, 6, 4, 3, 2}) {
        for (int first = 0; size * bands >= slices && first + size <= slices; first += std::max(size / 3, 1)) {
            const int low = first * rows / slices;
            const int high = (first + size) * rows / slices;
            const int shared = std::min(high, end_row) - std::max(low, first_row);
            if (2 * shared >= std::min(high - low, end_row - first_row)) result.push_back({first, first + size});
        }
    }
    return result;
}

/// From half to twice `width`, in bins.
std::vector<int> widths_near(const Frame& frame, double width, const Freedom& freedom) {
    constexpr double root = std::numbers::sqrt2;
    const int most = std::clamp(nearest(freedom.width_max / frame.bin_s), 1, kernels::cpu::widest_box);
    std::vector<int> widths;
    widths.reserve(5);
    for (const double factor : {0.5, root / 2, 1.0, root, 2.0}) {
        const int bins = std::clamp(nearest(factor * width / frame.bin_s), 1, most);
        if (widths.empty() || bins > widths.back()) widths.push_back(bins);
    }
    return widths;
}

BestBox best_box(const Picture& picture, const Boxes& boxes) {
    std::array<int, kernels::most_coarse_channels> shifts{};
    const kernels::cpu::Boxes along{boxes.bands,       boxes.widths,  boxes.centres.first,
                                    boxes.centres.end, shifts.data(), parameter_price / 2};
    BestBox best;
    for (const int step : boxes.steps) {
        const float slope = boxes.slope_step * static_cast<float>(step);
        for (int row = 0; row < picture.rows; ++row) shifts[row] = nearest(slope * (picture.delay[row] - boxes.pivot));
        if (find_better_box(picture.cells(0, picture.rows), along, best)) best.step = step;
    }
    return best;
}

Guess guess_of(const Picture& picture, const Boxes& boxes, const BestBox& box, const Freedom& freedom) {
    const Frame& frame = picture.frame;
    const double dm = frame.dm + boxes.slope_step * static_cast<float>(box.step) * frame.bin_s;
    const int start = box.centre - box.width / 2;
    Guess guess{.dm = std::clamp(dm, freedom.dm_min, freedom.dm_max), .width = box.width * frame.bin_s};
    guess.time = frame.time_of(start + box.width / 2.0) - (guess.dm - frame.dm) * boxes.pivot;
    guess.first_channel = box.band.first * picture.rows / slices * frame.per;
    guess.end_channel = std::min(box.band.end * picture.rows / slices * frame.per, frame.end_channel);
    guess.snr = std::sqrt(box.merit);
    return guess;
}

}  // namespace

bool look(const Picture& picture, const Freedom& freedom, Guess& guess) {
    const Frame& frame = picture.frame;
    const int first_row = guess.first_channel / frame.per;
    const int end_row = kernels::divide_up(guess.end_channel, frame.per);
    const auto rows = static_cast<float>(end_row - first_row);
    const float extent = (picture.delay[end_row - 1] - picture.delay[first_row]) * rows / std::max(rows - 1, 1.0F);
    const auto width = std::max(static_cast<float>(guess.width / frame.bin_s), 2.0F);
    const auto centre = static_cast<int>(std::lround(frame.bin_of(guess.time)));
    constexpr int reach = kernels::tile_samples * 3 / 4;

    // Neighbouring DMs differ by about half a width across the band, which loses 1 %.
    Boxes boxes{bands_near(picture.rows, first_row, end_row, freedom.bands),
                widths_near(frame, guess.width, freedom),
                {centre - reach, centre + reach},
                extent > 0 ? 0.6F * width / extent : 0,
                (picture.delay[first_row] + picture.delay[end_row - 1]) / 2};
    const double dm_step = boxes.slope_step * frame.bin_s;
    boxes.steps.reserve(2 * dm_steps + 1);
    for (int size = 1; dm_step > 0 && size <= dm_steps; ++size) {
        if (frame.dm - (size - 0.5) * dm_step > freedom.dm_min) boxes.steps.push_back(-size);
        if (frame.dm + (size - 0.5) * dm_step < freedom.dm_max) boxes.steps.push_back(size);
    }
    const BestBox best = best_box(picture, boxes);
    guess.snr = 0;
    if (best.merit == 0) return true;
    const int old_channels = guess.end_channel - guess.first_channel;
    guess = guess_of(picture, boxes, best, freedom);
    const bool narrowest = best.width == boxes.widths.front() && (best.width > 1 || frame.level > 0);
    const bool widest_tried = best.width == boxes.widths.back() && (best.width + 0.5) * frame.bin_s < freedom.width_max;
    return !narrowest && !widest_tried && std::abs(best.step) < dm_steps && best.centre > boxes.centres.first &&
           best.centre < boxes.centres.end - 1 && guess.end_channel - guess.first_channel <= 2 * old_channels;
}

Guess look_anywhere(const Picture& picture, const Freedom& freedom, double width) {
    const Boxes boxes{bands_near(picture.rows, 0, picture.rows, freedom.bands),
                      widths_near(picture.frame, width, freedom),
                      {0, picture.bins}};
    return guess_of(picture, boxes, best_box(picture, boxes), freedom);
}

}  // namespace hd
