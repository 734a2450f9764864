// Each kernel against a plain loop, on the GPU and with every instruction set that the CPU has.

#include <hwy/targets.h>
#include <rapidcheck.h>

#include <algorithm>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <cmath>
#include <map>
#include <random>

#include "hd/device.hpp"
#include "pipeline/search/clean/coverage.hpp"
#include "pipeline/search/dedisperse/dedisperser.hpp"
#include "pipeline/search/device/cutter.hpp"
#include "pipeline/search/plan/plan.hpp"
#include "tests/search/searching.hpp"
#include "tests/support/unpack.hpp"

using namespace hd;
using namespace hd::test;
using kernels::Backend;

namespace {

/// A backend and memory on it. Target 0 is the GPU; any other is a Highway target.
struct Bench {
    explicit Bench(std::int64_t target) : gpu(target == 0), backend(make(target)), arena(*backend, 256 << 20) {}
    Bench(const Bench&) = delete;
    Bench& operator=(const Bench&) = delete;
    ~Bench() { hwy::SetSupportedTargetsForTest(0); }

    static std::unique_ptr<Backend> make(std::int64_t target) {
#ifdef HODR_WITH_CUDA
        if (target == 0) return kernels::cuda_backend(0, false);
#endif
        hwy::SetSupportedTargetsForTest(target);
        return kernels::cpu_backend();
    }

    template <class T>
    std::vector<T> read(const T* from, std::size_t count) {
        std::vector<T> values(count);
        backend->download(values.data(), from, count * sizeof(T));
        return values;
    }

    using Table = std::vector<std::vector<int>>;  ///< [row][sample]

    Table read(const Ring& ring, std::int64_t first, int count) {
        kernels::Rows rows = ring.from(first);
        std::vector<std::int16_t> all = read(rows.data, ring.rows() * rows.stride);
        rows.data = all.data();
        Table table(ring.rows(), std::vector<int>(count));
        for (int r = 0; r < ring.rows(); ++r) {
            for (int i = 0; i < count; ++i) table[r][i] = rows.at(r, i);
        }
        return table;
    }

    /// Writes samples [first, end) of `table`, which begins at sample 0.
    void write(const Ring& ring, const Table& table, std::int64_t first, std::int64_t end) {
        const kernels::Rows rows = ring.from(first);
        std::vector<std::int16_t> all = read(rows.data, ring.rows() * rows.stride);
        for (int r = 0; r < ring.rows(); ++r) {
            for (int i = 0; i < end - first; ++i)
                all[r * rows.stride + rows.place(i)] = static_cast<std::int16_t>(table[r][first + i]);
        }
        backend->upload(rows.data, all.data(), all.size() * sizeof(std::int16_t));
    }

    bool gpu;
    std::unique_ptr<Backend> backend;
    Arena arena;
};

std::int64_t each_target() {
    hwy::SetSupportedTargetsForTest(0);
    std::vector<std::int64_t> targets = hwy::SupportedAndGeneratedTargets();

    // Any other runs the code of the next best.
    std::erase_if(targets,
                  [](std::int64_t target) { return (target & (HWY_AVX3 | HWY_AVX2 | HWY_STATIC_TARGET)) == 0; });
    if (why_unusable(Device::cuda()).empty()) targets.push_back(0);
    return GENERATE_COPY(from_range(targets));
}

Bench::Table noise(int rows, int samples) {
    std::mt19937 random(rows);
    std::normal_distribution<double> normal(0, kernels::channel_sigma);
    Bench::Table table(rows, std::vector<int>(samples));
    for (auto& row : table) std::ranges::generate(row, [&] { return static_cast<int>(std::lround(normal(random))); });
    return table;
}

Plan plan_for(int channels, double top, double bandwidth, double tsamp, const Settings& settings) {
    const auto source = simulate({.channels = channels, .fch1 = top, .foff = -bandwidth / channels, .tsamp = tsamp});
    return {source->header(), Band(source->header(), {}), {}, 1 << 20, settings};
}

}  // namespace

TEST_CASE("conditioning unpacks every packing, and gives each channel's moments and scaled rows") {
    Bench bench(each_target());
    std::mt19937 random(1);
    for (int round = 0; round < 72; ++round) {
        const int channels = std::array{13, 64, 200, 131}[round % 4];
        Packing packing{
            .bits = 1 << round / 4 % 6, .kind = static_cast<SampleKind>(random() % 2), .big_endian = random() % 2 == 0};
        if (packing.bits == 32 && round % 3 > 0) packing.kind = SampleKind::floating;
        if (round >= 24)
            packing.summed = 1 + static_cast<int>(random() % 2), packing.products = packing.summed + round % 3;
        if (round >= 48) packing.row_samples = 37;
        CAPTURE(round, channels, packing.bits);
        constexpr int samples = 152;
        constexpr int chunk = 64;
        std::vector<std::uint8_t> bytes(packing.bytes(samples, channels) + 64);
        for (std::size_t i = 0; i < bytes.size(); ++i) {
            const bool exponent = packing.kind == SampleKind::floating && i % 4 == (packing.big_endian ? 0U : 3U);
            bytes[i] = exponent ? 0x42 : static_cast<std::uint8_t>(random());
        }
        std::vector<float> scales(static_cast<std::size_t>(6) * 2 * packing.summed * channels);
        for (float& scale : scales) scale = 1 + static_cast<float>(random() % 100) / 100;
        const auto value = [&](int t, int c) {
            double sum = 0;
            for (int p = 0; p < packing.summed; ++p) {
                const double raw = reference::packed_value(std::as_bytes(std::span(bytes)), packing,
                                                           (t * packing.products + p) * channels + c);
                const int at = ((t + 5) / 37 * 2 * packing.summed + p) * channels + c;
                sum += packing.row_samples > 0 ? raw * scales[at] + scales[at + packing.summed * channels] : raw;
            }
            return sum;
        };

        const kernels::Spectra spectra{bench.arena.copy(bytes),
                                       packing,
                                       channels,
                                       samples,
                                       chunk,
                                       bench.arena.copy(scales),
                                       5,
                                       bench.arena.take<std::uint8_t>(3 * chunk)};
        const std::size_t cells = 3 * static_cast<std::size_t>(channels);
        kernels::ChunkTables tables{};
        for (float** table : {&tables.mean, &tables.variance, &tables.scale, &tables.base, &tables.slope}) {
            *table = bench.arena.take<float>(3L * channels);
        }
        bench.backend->measure_chunks(spectra, tables);
        const std::vector<float> means = bench.read(tables.mean, cells);
        const std::vector<float> variances = bench.read(tables.variance, cells);
        std::vector<float> scale(cells);
        std::vector<float> base(cells);
        std::vector<int> row_of(channels);
        double worst = 0;
        for (std::size_t i = 0; i < cells; ++i) {
            const auto [k, c] = std::div(static_cast<int>(i), channels);
            const int count = std::min(chunk, samples - k * chunk);
            double mean = 0;
            double variance = 0;
            for (int t = 0; t < count; ++t) mean += value(k * chunk + t, c) / count;
            for (int t = 0; t < count; ++t) variance += std::pow(value(k * chunk + t, c) - mean, 2) / (count - 1);
            worst = std::max(
                {worst, std::abs(means[i] - mean) / std::sqrt(variance), std::abs(variances[i] / variance - 1)});
            scale[i] = static_cast<float>(32 / std::sqrt(variance));
            base[i] = static_cast<float>(-mean) * scale[i];
            row_of[c] = channels - 1 - c;
        }
        CHECK(worst < 1e-4);

        bench.backend->upload(tables.scale, scale.data(), cells * sizeof(float));
        bench.backend->upload(tables.base, base.data(), cells * sizeof(float));
        const Ring ring(bench.arena, channels, 3L * chunk);
        const Ring groups(bench.arena, kernels::divide_up(channels, 3), 3L * chunk);
        const std::int16_t gain = kernels::fixed_gain(0.3);
        // From sample 256, so that the rings wrap.
        bench.backend->normalise(spectra, tables, bench.arena.copy(row_of), ring.from(256),
                                 {groups.from(256), channels, 3, gain});
        const Bench::Table rows = bench.read(ring, 256, 3 * chunk);
        worst = 0;
        for (int c = 0; c < channels; ++c) {
            for (int t = 0; t < 3 * chunk; ++t) {
                const int at = t / chunk * channels + c;
                worst = std::max(worst,
                                 std::abs(rows[row_of[c]][t] - (t < samples ? value(t, c) * scale[at] + base[at] : 0)));
            }
        }
        CHECK(worst < 0.88);  // rounding and dither
        Bench::Table sums(groups.rows(), Bench::Table::value_type(3 * chunk));
        for (int t = 0; t < 3 * chunk; ++t) {
            for (int r = 0; r < channels; ++r) sums[r / 3][t] += rows[r][t];
            for (auto& row : sums) row[t] = kernels::apply_gain(row[t], gain);
        }
        CHECK(bench.read(groups, 256, 3 * chunk) == sums);
    }
}

TEST_CASE("sums, halvings, levels and cuts of rings are exact, wherever the rings wrap") {
    Bench bench(each_target());
    constexpr int rows = 70;
    constexpr int block = 448;
    const Bench::Table data = noise(rows, 6 * block);
    const Pyramid pyramid(bench.arena, rows, 3, 2L * block);
    const Ring sums(bench.arena, 8, block);
    std::vector<double> delays(rows);
    for (int r = 0; r < rows; ++r) delays[r] = r * r * 1e-3;
    const double* device_delays = bench.arena.copy(delays);
    for (int first = 0; first < 6 * block; first += block) {
        bench.write(pyramid[0], data, first, first + block);
        pyramid.build(*bench.backend, first, first + block);
        bench.backend->sum_rows(pyramid[0].from(first), rows, 9, 10001, sums.from(first), block);
        const Bench::Table summed = bench.read(sums, first, block);
        const Bench::Table eighths = bench.read(pyramid[3], first / 8, block / 8);
        Cutter cutter;
        cutter.add({&pyramid[0], first + 10, first + 300, first - 5, 150, 3, rows, 40, 37.5});
        cutter.fetch(*bench.backend, device_delays);

        Bench::Table expected_sums(8, std::vector<int>(block));
        Bench::Table expected_eighths;
        std::vector<std::int32_t> expected_cut(300);
        for (int r = 0; r < rows; ++r) {
            std::vector<int> level(&data[r][first], &data[r][first] + block);
            for (int i = 0; i < block; ++i) expected_sums[r / 9][i] += level[i];
            for (int i = 0; r >= 3 && i < 150; ++i) {
                const auto at = i - 5 + std::lround(37.5 * delays[r]);
                if (at >= 10 && at < 300) expected_cut[(r - 3) / 40 * 150 + i] += level[at];
            }
            for (std::size_t size = block / 2; size >= block / 8; size /= 2) {
                for (std::size_t i = 0; i < size; ++i)
                    level[i] = static_cast<int>(std::lround((level[2 * i] + level[2 * i + 1]) * 23171 / 32768.0));
                level.resize(size);
            }
            expected_eighths.push_back(level);
        }
        for (auto& row : expected_sums) {
            for (int& sum : row) sum = static_cast<int>(std::lround(sum * 10001 / 32768.0));
        }
        CHECK(summed == expected_sums);
        CHECK(eighths == expected_eighths);
        CHECK(std::ranges::equal(cutter[0], expected_cut));

        // A level of 2.3 counts comes off the sum of any 64 whole rows to a fraction of a count, and off no masked row.
        std::vector<std::uint8_t> shares(static_cast<std::size_t>(block) / 64 * rows, 255);
        for (std::size_t k = 0; k < block / 64; ++k) shares[k * rows + rows - 1] = 0;
        const kernels::CommonLevel level{bench.arena.copy(std::vector<std::int16_t>(block, 147)),
                                         bench.arena.copy(shares), 64};
        bench.backend->subtract(pyramid[0].from(first), rows, level, block);
        bench.backend->zero(pyramid[0].from(first), std::array{kernels::Rectangle{65, 67, 5, 400}});
        const Bench::Table after = bench.read(pyramid[0], first, block);
        for (const int i : {0, 4, 5, 200, 399, 400, block - 1}) {
            int taken = 0;
            for (int r = 0; r < 64; ++r) taken += data[r][first + i] - after[r][i];
            CHECK(taken == 147);
            CHECK(after[rows - 1][i] == data[rows - 1][first + i]);
            CHECK((i >= 5 && i < 400 ? after[66][i] == 0 : std::abs(after[66][i] - data[66][first + i] + 2.5) < 1));
        }
    }
}

TEST_CASE("the tree and the filter give the peaks of brute-force dedispersion") {
    Bench bench(each_target());
    const int channels = GENERATE(5, 77, 600);
    Settings settings = to_dm(30);
    settings.width_max = 3e-3;
    settings.threshold = 3.8;
    settings.block_samples = 1024;
    const Plan plan = plan_for(channels, 1400, 300, 1e-3, settings);
    REQUIRE(plan.levels.size() == 1);
    const LevelPlan& level = plan.levels[0];
    constexpr int samples = 6144;
    const Bench::Table data = noise(channels, samples);
    Sizes sizes(plan, Duty::file, samples, bench.gpu, 1);
    sizes.step = 512;
    Dedisperser dedisperser(plan, sizes, bench.arena.backend(), bench.arena);
    const Pyramid pyramid(bench.arena, channels, 0, 1024 + dedisperser.history(0));
    dedisperser.start(pyramid);
    std::vector<Hit> hits;
    const auto mask = std::make_shared<RowMask>(plan.band, std::vector<std::uint8_t>(channels, 1));
    for (Progress block; !std::isinf(block.complete_until);) {
        const auto first = static_cast<int>(block.masks.end);
        block = {.first = first, .end = samples, .masks = {first, first + 1024, {}, {}, {}}};
        if (first < samples) {
            bench.write(pyramid[0], data, first, first + 1024);
            block.masks.chunks.assign(1024 / plan.chunk, {mask});
        }
        dedisperser.advance(pyramid, block);
        hits.insert(hits.end(), block.hits.begin(), block.hits.end());
    }

    int plain = 0;
    for (int index = 0; index < std::ssize(level.trials); ++index) {
        const kernels::Trial& trial = level.trials[index];
        const std::vector<int> back = level.trace(index);
        const int top = plan.band.parts[trial.first_part].first;
        const int reach = std::ranges::max(back) + 12;
        std::vector<double> snr(samples);
        for (std::size_t r = 0; r < back.size(); ++r) {
            for (int t = reach - 12; t < samples; ++t) {
                for (int i = 0; i < trial.width; ++i) snr[t] += data[top + r][t - back[r] + i];
            }
        }
        for (double& sum : snr)
            sum /= kernels::channel_sigma * std::sqrt(trial.width * static_cast<double>(back.size()));
        std::map<long, float> listed;
        for (const Hit& hit : hits) {
            if (hit.dm == static_cast<float>(level.meanings[index].dm) &&
                std::lround(hit.width / 1e-3) == trial.width &&
                hit.delay_top == static_cast<float>(plan.band.edge(top)) &&
                hit.delay_bottom == static_cast<float>(plan.band.edge(top + static_cast<int>(back.size())))) {
                listed[std::lround((hit.time + level.meanings[index].lag_s) / 1e-3 - 0.5)] = hit.snr;
            }
        }
        for (int t = reach + plan.chunk; t < samples - 12; ++t) {
            const double footing = std::max(std::min({snr[t - 3], snr[t - 6], snr[t - 9]}),
                                            std::min({snr[t + 3], snr[t + 6], snr[t + 9]}));
            const bool is_plain =
                snr[t] > plan.trigger + 0.3 && footing < 0.2 && snr[t] > std::max(snr[t - 1], snr[t + 1]) + 0.4;
            plain += is_plain ? 1 : 0;
            if (is_plain) REQUIRE(listed.contains(t));
            if (listed.contains(t)) REQUIRE(listed[t] < snr[t] + 0.3);
            if (is_plain) REQUIRE(listed[t] > snr[t] - 0.35);
        }
    }
    CHECK(plain > 3);
}

TEST_CASE("every trial follows its sweep, and the plan's loss is bounded, for any band") {
    rc::detail::TestParams params;
    params.seed = 1;
    params.maxSuccess = 25;
    const auto result = rc::detail::checkTestable(
        [] {
            const int channels = *rc::gen::resize(100, rc::gen::inRange(2, 1500));
            const double top = *rc::gen::resize(100, rc::gen::inRange(150, 8000));
            const double bandwidth = top * *rc::gen::resize(100, rc::gen::inRange(2, 60)) / 100;
            const double tsamp = 1e-5 * *rc::gen::resize(100, rc::gen::inRange(3, 500));
            const Settings settings = to_dm(*rc::gen::resize(100, rc::gen::inRange(1, 3000)));
            const Plan plan = plan_for(channels, top, bandwidth, tsamp, settings);
            for (const LevelPlan& level : plan.levels) {
                for (int index = 0; index < std::ssize(level.trials); index += 41) {
                    const kernels::Trial& trial = level.trials[index];
                    const auto [dm, lag_s] = level.meanings[index];
                    const std::vector<int> back = level.trace(index);
                    double mean = 0;
                    double squares = 0;
                    double smears = 0;
                    for (std::size_t r = 0; r < back.size(); ++r) {
                        const std::size_t row = plan.band.parts[trial.first_part].first + r;
                        const double error =
                            back[r] - (trial.width - 1) / 2.0 - (lag_s - dm * plan.band.delay[row]) / level.sample_s;
                        mean += error / static_cast<double>(back.size());
                        squares += error * error / static_cast<double>(back.size());
                        smears +=
                            std::pow(dm * plan.band.smear[row] / level.sample_s, 2) / static_cast<double>(back.size());
                    }
                    RC_ASSERT(std::abs(mean) < 1e-6);
                    RC_ASSERT(squares < 1.0 + 0.3 * smears);
                }
            }
            const auto source =
                simulate({.channels = channels, .fch1 = top, .foff = -bandwidth / channels, .tsamp = tsamp});
            const Forecast expected = forecast(source->header(), source->packing(), settings);
            RC_ASSERT(expected.mean_loss < 0.22);
        },
        rc::detail::TestMetadata(), params);
    std::ostringstream message;
    rc::detail::printResultMessage(result, message);
    INFO(message.str());
    CHECK(result.is<rc::detail::SuccessResult>());
}

TEST_CASE("coverage gives each bin the rows that were not masked") {
    const Plan plan = plan_for(256, 1400, 300, 1e-3, to_dm(100));
    std::vector<std::uint8_t> valid(256, 1);
    const auto whole = std::make_shared<RowMask>(plan.band, valid);
    valid[6] = 0;
    const auto lacking = std::make_shared<RowMask>(plan.band, valid);
    Coverage coverage(128);
    coverage.add({0, 128, {{whole}, {lacking}}, {{10, 30, 2, 5}, {20, 40, 3, 4}, {120, 128, 0, 128}}, {}});
    coverage.add({128, 256, {{lacking}, {whole}}, {{128, 131, 0, 128}}, {}});
    const auto rows_at = [](double t) {
        if (t < 4 || t >= 250 || (t >= 10 && t < 40) || (t >= 120 && t < 131)) return 0;
        return t >= 64 && t < 192 ? 1 : 2;
    };
    for (const double blur : {0.0, 3.0, 50.0}) {
        Coverage::Tally tally(70, 4, 4, 250);
        tally.add(coverage, 3, -9.5, blur);
        std::vector<float> weights(70);
        tally.take(weights);
        for (int i = 0; i < 70; ++i) {
            double mean = 0;
            for (int j = 0; j < 1000; ++j)
                mean += rows_at(-9.5 + 4 * i - blur / 2 + (4 + blur) * (j + 0.5) / 1000) / 1000.0;
            CHECK(std::abs(weights[i] - mean) < 0.005);
        }
    }
}
