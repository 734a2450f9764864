// The host's vector loops of measuring and learning, on each instruction set, against plain loops.

#include <numeric>

#include "kernels/cpu/respond.hpp"
#include "pipeline/base/statistics.hpp"
#include "pipeline/search/clean/noise_learner.hpp"
#include "tests/search/bench.hpp"

using namespace hd;
using namespace hd::test;

namespace {

/// Chooses each instruction set in turn.
struct EachInstructionSet {
    EachInstructionSet() { hwy::SetSupportedTargetsForTest(each_target(Device::cpu())); }
    EachInstructionSet(const EachInstructionSet&) = delete;
    EachInstructionSet& operator=(const EachInstructionSet&) = delete;
    ~EachInstructionSet() { hwy::SetSupportedTargetsForTest(0); }
};

/// Whole numbers add up exactly in any order, and many of them are equal.
std::vector<float> whole_numbers(std::size_t count, int least, int most) {
    std::mt19937 random(count + most);
    std::vector<float> values(count);
    for (float& value : values) value = static_cast<float>(std::uniform_int_distribution(least, most)(random));
    return values;
}

/// A picture of whole numbers.
struct WholeCells {
    int rows, bins;
    std::vector<float> values = whole_numbers(static_cast<std::size_t>(rows) * bins, -9, 9);
    std::vector<float> weights = whole_numbers(values.size(), 0, 4);

    [[nodiscard]] kernels::cpu::Cells cells() const { return {values.data(), weights.data(), rows, bins}; }
    /// Bins outside the picture add nothing.
    [[nodiscard]] float sum(const std::vector<float>& table, int row, int first, int end) const {
        const auto at = [&](int bin) { return table.begin() + std::ptrdiff_t{row} * bins + std::clamp(bin, 0, bins); };
        return std::reduce(at(first), at(end));
    }
};

}  // namespace

TEST_CASE("medians, best intervals and boxes are those of plain loops, for any length") {
    const EachInstructionSet target;
    for (int count = 1; count <= 70; ++count) {
        for (const int most : {1, 1000}) {
            CAPTURE(count, most);
            const std::vector<float> values = whole_numbers(count, -most, most);
            std::vector<float> sorted = values;
            std::ranges::sort(sorted);
            CHECK(median(values) == (sorted[(count - 1) / 2] + sorted[count / 2]) / 2);

            const auto sum = [&](int first, int size) { return std::reduce(&values[first], &values[first] + size); };
            const int least = std::min(count, 3);
            double best = -HUGE_VAL;
            for (int size = least; size <= count; ++size) {
                for (int first = 0; first + size <= count; ++first)
                    best = std::max(best, sum(first, size) / std::sqrt(size));
            }
            const Interval found = best_interval(values, {}, least, count);
            CHECK(std::abs(found.snr - best) <= 1e-5 * std::abs(best));
            CHECK(std::abs(sum(found.first, found.size()) / std::sqrt(found.size()) - best) <= 1e-5 * std::abs(best));

            std::vector<float> boxes = values;
            std::vector<float> wanted = values;
            for (int first = 0; first + least <= count; ++first) wanted[first] = sum(first, least);
            kernels::cpu::sum_boxes(boxes, least, boxes.data());
            CHECK(boxes == wanted);
        }
    }
}

TEST_CASE("the best box of a picture is found, also where its sweep leaves the picture") {
    const EachInstructionSet target;
    const WholeCells picture{GENERATE(5, 16, 45), 48};
    const std::vector<kernels::cpu::Slices> bands{{0, 16}, {0, 8}, {3, 7}, {12, 16}};
    const std::vector<int> widths{1, 2, 5, 16};
    std::vector<int> shifts(picture.rows);
    std::iota(shifts.begin(), shifts.end(), -9);
    const auto merit = [&](kernels::cpu::Slices band, int width, int centre) {
        float value = 0;
        float weight = 0;
        for (int row = band.first * picture.rows / 16; row < band.end * picture.rows / 16; ++row) {
            const int first = centre - width / 2 + shifts[row];
            value += picture.sum(picture.values, row, first, first + width);
            weight += picture.sum(picture.weights, row, first, first + width);
        }
        return value * std::abs(value) / std::max(weight, 1.0F) - (band.end - band.first < 16 ? 4.0F : 0.0F);
    };
    float highest = 0;
    for (const auto band : bands) {
        for (const int width : widths) {
            for (int centre = 3; centre < 40; ++centre) highest = std::max(highest, merit(band, width, centre));
        }
    }
    kernels::cpu::Box best;
    const kernels::cpu::Boxes boxes{bands, widths, 3, 40, shifts.data(), 4};
    REQUIRE(find_better_box(picture.cells(), boxes, best));
    CHECK(best.merit == highest);
    CHECK(merit(best.band, best.width, best.centre) == highest);
    CHECK_FALSE(find_better_box(picture.cells(), boxes, best));
}

TEST_CASE("blocks of a picture are summed whatever their length") {
    const EachInstructionSet target;
    const WholeCells picture{6, 96};
    for (const int length : {8, 11, 16, 29}) {
        std::array<float, 12> values{}, weights{};
        sum_blocks(picture.cells(), length, values.data(), weights.data());
        for (int first = 0; first + length <= picture.bins; first += length) {
            float value = 0;
            float weight = 0;
            for (int row = 0; row < picture.rows; ++row) {
                value += picture.sum(picture.values, row, first, first + length);
                weight += picture.sum(picture.weights, row, first, first + length);
            }
            CHECK(values[first / length] == value);
            CHECK(weights[first / length] == weight);
            CHECK(kernels::cpu::sum_cells(picture.values.data(), 6, 96, first, first + length) == value);
        }
    }
}

TEST_CASE("a narrow pulse's response is its own bin in each row, in whatever order the bins are visited") {
    const EachInstructionSet target;
    const WholeCells picture{21, 128};
    std::vector<kernels::cpu::ResponseRows> rows(2);
    for (int row = 0; row < 32; ++row) rows[row / 16].delay[row % 16] = static_cast<float>(std::min(row, 20));
    std::vector<float> signal(picture.rows), variance(picture.rows);
    for (const int bin : {60, 3, 120, -5}) {
        const kernels::cpu::Pulse pulse{static_cast<float>(bin) + 0.5F, 1, 0.05F, 0, 0};
        respond(picture.cells(), rows, pulse, nullptr, signal.data(), variance.data());
        for (int row = 0; row < picture.rows; ++row) {
            CHECK(std::abs(signal[row] - picture.sum(picture.values, row, bin + row, bin + row + 1)) < 1e-4);
            CHECK(std::abs(variance[row] - picture.sum(picture.weights, row, bin + row, bin + row + 1)) < 1e-4);
        }
    }
}

TEST_CASE("every instruction set learns exactly the same noise") {
    const auto learnt = [] {
        const kernels::CoarseLayout coarse(336, 3);
        NoiseLearner learner(coarse, true);
        std::mt19937 random(1);
        std::normal_distribution<float> normal;
        std::vector<kernels::Probing::Value> probe(coarse.channels());
        for (int number = 1; number <= 2 * NoiseLearner::memory; ++number) {
            const float hum = 2 * normal(random);
            for (int c = 0; c < coarse.channels(); ++c)
                probe[c] = {normal(random) * (c == 7 ? 1.6F : 1.0F) + (c > 70 ? hum : 0), c % 13 == 0 ? 0.0F : 1.0F};
            learner.add(probe);
            learner.update(number);
        }
        return learner.model();
    };
    const kernels::NoiseModel usual = learnt();
    const EachInstructionSet target;
    const kernels::NoiseModel model = learnt();
    REQUIRE(model.spectra > 0);
    CHECK(model.spectra == usual.spectra);
    CHECK(model.weight[7] < 0.7);
    CHECK(model.weight == usual.weight);
    CHECK(model.scale == usual.scale);
    CHECK(model.loud[0].shape == usual.loud[0].shape);
}
