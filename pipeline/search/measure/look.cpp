#include "pipeline/search/measure/look.hpp"

#include <algorithm>
#include <array>
#include <numeric>

namespace hd {
namespace {

constexpr int slices = kernels::most_slices;
constexpr int widest = 2 * kernels::tile_samples;
constexpr int dm_steps = 3;  // on either side

struct Slices {
    int first, end;
};

struct Box {
    float merit = 0;  ///< squared S/N, less half a parameter's price for a sub-band
    Slices band{0, slices};
    int step = 0, width = 0, centre = 0;
};

/// What to try. A centre is the edge between two bins for an even width.
struct Boxes {
    std::vector<Slices> bands;
    std::vector<int> widths;
    Bins centres;
    float slope_step = 0, pivot = 0;  ///< bins for each unit of delay, about this delay
    std::vector<int> steps{0};
};

/// The bands that share at least half of themselves, or of the given rows, with those rows.
std::vector<Slices> bands_near(int rows, int first_row, int end_row, int bands) {
    std::vector<Slices> result{{0, slices}};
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
    const int most = std::clamp(static_cast<int>(std::lround(freedom.width_max / frame.bin_s)), 1, widest);
    std::vector<int> widths;
    for (int step = -2; step <= 2; ++step) {
        const int bins =
            std::clamp(static_cast<int>(std::lround(std::exp2(step / 2.0) * width / frame.bin_s)), 1, most);
        if (widths.empty() || bins > widths.back()) widths.push_back(bins);
    }
    return widths;
}

Box best_box(const Picture& picture, const Boxes& boxes) {
    const int length = boxes.centres.size() + widest + 1;
    // [plane][slice][bin]: sums of the values and of the weights, over the slices and the bins before.
    std::vector<float> sums(std::size_t{2} * (slices + 1) * length);
    const auto row_of = [&](int plane, int slice) {
        return &sums[static_cast<std::size_t>(plane * (slices + 1) + slice) * length];
    };
    std::vector<float> values(length);
    std::vector<float> weights(length);
    std::vector<float> merits(boxes.centres.size());
    Box best;
    for (const int step : boxes.steps) {
        std::ranges::fill(sums, 0);
        for (int slice = 0; slice < slices; ++slice) {
            for (int row = slice * picture.rows / slices; row < (slice + 1) * picture.rows / slices; ++row) {
                const float shift = boxes.slope_step * static_cast<float>(step) * (picture.delay[row] - boxes.pivot);
                const int start = boxes.centres.first - widest / 2 - 1 +
                                  static_cast<int>(std::lround(std::clamp(shift, -1e4F, 1e4F)));
                const int first = std::max(-start, 1);
                const int end = std::min(length, picture.bins - start);
                const float* from = picture.values.data() + picture.offset(row);
                const float* from_weights = picture.weights.data() + picture.offset(row);
                float* to = row_of(0, slice + 1);
                float* to_weights = row_of(1, slice + 1);
                for (int i = first; i < end; ++i) to[i] += from[start + i];
                for (int i = first; i < end; ++i) to_weights[i] += from_weights[start + i];
            }
            for (const int plane : {0, 1}) {
                float* own = row_of(plane, slice + 1);
                std::inclusive_scan(own, own + length, own);
                std::transform(own, own + length, row_of(plane, slice), own, std::plus());
            }
        }
        for (const Slices& band : boxes.bands) {
            std::transform(row_of(0, band.end), row_of(0, band.end) + length, row_of(0, band.first), values.begin(),
                           std::minus());
            std::transform(row_of(1, band.end), row_of(1, band.end) + length, row_of(1, band.first), weights.begin(),
                           std::minus());
            const float price = band.end - band.first < slices ? parameter_price / 2 : 0;
            for (const int width : boxes.widths) {
                const float* value = &values[widest / 2 - width / 2];
                const float* weight = &weights[widest / 2 - width / 2];
                int better = 0;
                for (int i = 0; i < boxes.centres.size(); ++i) {
                    const float sum = value[i + width] - value[i];
                    merits[i] = sum * std::abs(sum) / std::max(weight[i + width] - weight[i], 1.0F) - price;
                    better += merits[i] > best.merit ? 1 : 0;
                }
                if (better == 0) continue;
                const auto centre = static_cast<int>(std::ranges::max_element(merits) - merits.begin());
                best = {merits[centre], band, step, width, boxes.centres.first + centre};
            }
        }
    }
    return best;
}

Guess guess_of(const Picture& picture, const Boxes& boxes, const Box& box, const Freedom& freedom) {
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
    for (int size = 1; dm_step > 0 && size <= dm_steps; ++size) {
        if (frame.dm - (size - 0.5) * dm_step > freedom.dm_min) boxes.steps.push_back(-size);
        if (frame.dm + (size - 0.5) * dm_step < freedom.dm_max) boxes.steps.push_back(size);
    }
    const Box best = best_box(picture, boxes);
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
