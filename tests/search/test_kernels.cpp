// The kernels of conditioning and dedispersion, against plain loops.

#include <rapidcheck.h>

#include <map>
#include <set>

#include "pipeline/search/dedisperse/dedisperser.hpp"
#include "tests/search/bench.hpp"
#include "tests/support/unpack.hpp"

using namespace hd;
using namespace hd::test;

TEST_ON_EACH_DEVICE("conditioning unpacks every packing, and gives each channel's moments and scaled rows") {
    Bench bench(each_target(device));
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

        const kernels::Spectra spectra{.data = bench.arena.copy(bytes),
                                       .packing = packing,
                                       .channels = channels,
                                       .samples = samples,
                                       .chunk = chunk,
                                       .scales = bench.arena.copy(scales),
                                       .row_phase = 5,
                                       .missing = bench.arena.take<std::uint8_t>(3 * chunk)};
        const std::size_t cells = 3 * static_cast<std::size_t>(channels);
        kernels::ChunkTables tables{};
        for (float** table : {&tables.mean, &tables.variance, &tables.scale, &tables.base, &tables.slope}) {
            *table = bench.arena.take<float>(3L * channels);
        }
        tables.blank = bench.arena.take<kernels::Blank>(3L * channels);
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
        const DelayLineBuffer ring = bench.level({channels, 5}, 3 * chunk).channels;
        // From sample 256, so that the rows wrap.
        bench.backend->normalise(spectra, tables, bench.arena.copy(row_of), ring.from(256));
        const Bench::Table rows = bench.read(ring.from(256), channels, 3 * chunk);
        worst = 0;
        for (int c = 0; c < channels; ++c) {
            for (int t = 0; t < 3 * chunk; ++t) {
                const int at = t / chunk * channels + c;
                const int count = rows[row_of[c]][t];
                REQUIRE((count != 0) == (t < samples));
                // Data never give 0, so a count of 1 or -1 may be a further 1 off.
                const double error = std::abs(count - (t < samples ? value(t, c) * scale[at] + base[at] : 0));
                worst = std::max(worst, std::abs(count) == 1 ? error - 1 : error);
            }
        }
        CHECK(worst < 0.88);  // rounding and dither
    }
}

TEST_ON_EACH_DEVICE("halving is exact, and keeps what is blank, wherever the rows wrap") {
    Bench bench(each_target(device));
    constexpr int rows = 70;
    constexpr int block = 448;
    Bench::Table data = noise(rows, 6 * block);
    std::fill_n(&data[3][500], 77, 0);
    std::vector<DelayLineBuffer> levels;
    std::vector<kernels::DelayLines> views(4);
    for (int level = 0; level < 4; ++level) {
        views[level] = levels.emplace_back(bench.level({rows, 3}, 2 * block >> level).channels).from(0);
    }
    Bench::Table eighths = data;
    for (auto& row : eighths) {
        for (int level = 0; level < 3; ++level) {
            for (std::size_t i = 0; i < row.size() / 2; ++i) {
                const auto count = static_cast<int>(std::lround((row[2 * i] + row[2 * i + 1]) * 23171 / 32768.0));
                const bool blank = row[2 * i] == 0 && row[2 * i + 1] == 0;
                row[i] = count != 0 || blank ? count : 1 - 2 * static_cast<int>(i % 2);
            }
            row.resize(row.size() / 2);
        }
    }
    for (int first = 0; first < 6 * block; first += block) {
        bench.write(levels[0], data, first, first + block);
        bench.backend->halve(views, rows, first, first + block);
        const Bench::Table made = bench.read(levels[3].from(first / 8), rows, block / 8);
        for (int r = 0; r < rows; ++r)
            REQUIRE(std::ranges::equal(made[r], std::span(eighths[r]).subspan(first / 8, block / 8)));
    }
}

TEST_ON_EACH_DEVICE("filler in a channel is left out exactly, and a saturating pulse is not") {
    Bench bench(each_target(device));
    constexpr int channels = 70;
    constexpr int chunk = 256;
    const Bench::Table data = noise(channels, chunk);
    std::vector<std::uint8_t> bytes(channels * chunk + 64);
    for (int i = 0; i < channels * chunk; ++i) bytes[i] = 128 + data[i % channels][i / channels] / 4;
    const auto fill = [&](int channel, int first, int end, int value) {
        for (int t = first; t < end; ++t) bytes[t * channels + channel] = value;
    };
    fill(1, 7, 9, 0);
    fill(2, 100, 171, 128);
    fill(3, 100, 171, 255);
    fill(66, 250, 256, 0);
    kernels::ChunkTables tables{};
    tables.mean = bench.arena.take<float>(channels);
    tables.variance = bench.arena.take<float>(channels);
    tables.blank = bench.arena.take<kernels::Blank>(channels);
    bench.backend->measure_chunks({.data = bench.arena.copy(bytes),
                                   .packing = {},
                                   .channels = channels,
                                   .samples = chunk,
                                   .chunk = chunk,
                                   .missing = bench.arena.take<std::uint8_t>(chunk)},
                                  tables);
    const std::vector<kernels::Blank> blanks = bench.read(tables.blank, channels);
    const std::map<int, std::pair<int, int>> expected{{1, {7, 9}}, {2, {100, 171}}, {66, {250, 256}}};
    for (int c = 0; c < channels; ++c) {
        const auto [first, end] = expected.contains(c) ? expected.at(c) : std::pair(0, 0);
        CAPTURE(c);
        CHECK(std::tuple(blanks[c].first, blanks[c].end, blanks[c].present) ==
              std::tuple(first, end, chunk - (end - first)));
    }
}

TEST_ON_EACH_DEVICE("the tree and the filter give the peaks of brute-force dedispersion") {
    Bench bench(each_target(device));
    const int channels = GENERATE(5, 77, 600);
    Settings settings = to_dm(30);
    settings.width_max = 3e-3;
    settings.threshold = 3.8;
    settings.block_samples = 1024;
    settings.clean = false;
    const Plan plan = plan_for(channels, 1400, 300, 1e-3, settings);
    REQUIRE(plan.levels.size() == 1);
    const LevelPlan& level = plan.levels[0];
    constexpr int samples = 6144;
    const Bench::Table data = noise(channels, samples);
    Sizes sizes(plan, false, samples, bench.gpu, 1);
    sizes.step = 512;
    Cleaner cleaner(plan, sizes, bench.arena.backend(), bench.arena);
    Dedisperser dedisperser(plan, sizes, bench.arena.backend(), bench.arena);
    const Pyramid pyramid{bench.level(plan.band.layout(), 2048)};
    cleaner.start(0);
    dedisperser.start(0, 0, true);
    Records records;
    std::vector<Hit> previews;
    for (int end = 1024; end <= samples; end += 1024) {
        bench.write(pyramid[0].channels, data, end - 1024, end);
        cleaner.learn(pyramid, end, end == samples, records.noise);
        dedisperser.advance(pyramid, cleaner, cleaner.reaches(), end == samples, records.hits, previews);
    }
    const std::vector<Hit>& hits = records.hits;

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

TEST_CASE("a GPU's batches read every term where the tables have it") {
    using kernels::Batches;
    const auto check = [](const BatchPlan& plan, std::span<const kernels::Term> terms, std::size_t count, int reach,
                          const auto& first_term_of) {
        std::set<int> made;
        int wrong = 0;
        for (const Batches::Batch& batch : plan.batches) {
            REQUIRE((batch.windows <= Batches::most_windows && batch.sums <= Batches::most_sums));
            for (const Batches::Sum& sum : std::span(plan.sums).subspan(batch.first_sum, batch.sums)) {
                made.insert(sum.index);
                for (int j = 0; j < sum.terms; ++j) {
                    const auto [number, word] = std::div(int{sum.at[j]}, Batches::window_words);
                    const Batches::Window& window = plan.windows[batch.first_window + number];
                    const kernels::Term& term = terms[first_term_of(sum.index) + j];
                    const bool right = number < batch.windows && window.row == term.row &&
                                       window.offset + word == term.offset + sum.lead && window.offset % 8 == 0 &&
                                       word >= reach && word + Batches::words + reach <= window.words &&
                                       window.words <= Batches::window_words && sum.lead <= batch.lead;
                    wrong += right ? 0 : 1;
                }
            }
        }
        CHECK(wrong == 0);
        CHECK(made.size() == count);
    };
    const Plan plan = plan_for(GENERATE(3, 70, 1000), GENERATE(1500.0, 330.0), 300, 1e-3, to_dm(500));
    for (const LevelPlan& level : plan.levels) {
        for (const LevelPlan::Stage& stage : level.stages)
            check(stage.batches, stage.terms, stage.rows.size(), 0,
                  [&](int row) { return stage.rows[row].first_term; });
        check(level.batches, level.terms, level.trials.size(), kernels::peak_reach,
              [&](int trial) { return level.trials[trial].first_term; });
    }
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
