// Times one grouping algorithm, with its input already in the device's memory, and prints a line of JSON.
// bench/group.py runs it beside the peers.

#include <oneapi/tbb/global_control.h>

#include <spdlog/fmt/fmt.h>
#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <string>

#include "hd/dbscan.hpp"
#include "hd/error.hpp"
#include "hd/kmeans.hpp"
#include "hd/label.hpp"
#include "hd/tsne.hpp"
#include "tests/group/inputs.hpp"
#include "tests/group/resident.hpp"

namespace {

constexpr const char* usage = R"(usage: bench_group DEVICE THREADS REPEATS TASK
  snr|min-label HITS PER_PULSE BANDS
  dbscan FILE DIMENSIONS EPS MIN_POINTS
  kmeans|kmeans++ FILE DIMENSIONS K ROUNDS    kmeans starts from the first K rows
  tsne FILE DIMENSIONS
FILE holds rows of float32. The labels or the map go to FILE.out, and DBSCAN's cores to FILE.cores.
)";

std::vector<float> read(const std::string& path) {
    std::vector<float> values(std::filesystem::file_size(path) / sizeof(float));
    std::ifstream file(path, std::ios::binary);
    file.exceptions(std::ios::failbit);
    file.read(reinterpret_cast<char*>(values.data()), std::span(values).size_bytes());
    return values;
}

template <class T>
void write(const std::string& path, const std::vector<T>& values) {
    std::ofstream file(path, std::ios::binary);
    file.exceptions(std::ios::failbit | std::ios::badbit);
    file.write(reinterpret_cast<const char*>(values.data()), std::span(values).size_bytes());
}

/// Prints the time of the first run and the median time, and returns the last result.
template <class Job>
auto timed(int repeats, Job job) {
    decltype(job()) result;
    std::vector<double> seconds(std::max(repeats, 1));
    for (double& taken : seconds) {
        result = {};
        const auto start = std::chrono::steady_clock::now();
        result = job();
        taken = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
    const double first = seconds.front();
    std::ranges::sort(seconds);
    std::cout << fmt::format(R"({{"seconds": {:.4g}, "first": {:.4g}, )", seconds[seconds.size() / 2], first);
    return result;
}

/// Returns the figure that describes the answer: groups, clusters, inertia or divergence.
double run(const std::vector<std::string>& words) {
    const auto number = [&](std::size_t i) { return static_cast<int>(std::stod(words.at(i))); };
    const hd::Device device = hd::choose_device(words[0]);
    const tbb::global_control threads(tbb::global_control::max_allowed_parallelism, std::max(number(1), 1));
    const int repeats = number(2);
    const std::string& task = words[3];
    if (task == "snr" || task == "min-label") {
        const int pulses = number(4) / std::max(number(5), 1);
        const auto hits =
            inputs::hits({.pulses = pulses, .members = number(5), .seconds = pulses * 0.01, .bands = number(6)}, 1);
        const Resident resident(hits, device);
        const auto labelling = task == "snr" ? hd::Labelling::snr : hd::Labelling::min_label;
        const auto labels = timed(repeats, [&] { return hd::label(resident.values, {}, labelling, device); });
        int groups = 0;
        for (int i = 0; i < std::ssize(labels); ++i) groups += labels[i] == i ? 1 : 0;
        return groups;
    }
    const auto values = read(words[4]);
    const Resident resident(values, device);
    const hd::Points points{resident.values, number(5)};
    if (task == "dbscan") {
        const auto result =
            timed(repeats, [&] { return hd::dbscan(points, std::stod(words.at(6)), number(7), device); });
        write(words[4] + ".out", result.labels);
        write(words[4] + ".cores", result.is_core);
        return result.counts.size();
    }
    if (task == "kmeans" || task == "kmeans++") {
        hd::KmeansOptions options{.tolerance = 0, .max_rounds = number(7)};
        const std::size_t given =
            task == "kmeans" ? std::min<std::size_t>(number(6) * std::size_t{1} * number(5), values.size()) : 0;
        options.centres.assign(values.begin(), values.begin() + given);
        const auto result = timed(repeats, [&] { return hd::kmeans(points, number(6), options, device); });
        write(words[4] + ".out", result.labels);
        return result.inertia;
    }
    if (task != "tsne") throw hd::ConfigError(fmt::format("'{}' is not a task.", task));
    const auto result = timed(repeats, [&] { return hd::tsne(points, {}, device); });
    write(words[4] + ".out", result.map);
    return result.divergence;
}

}  // namespace

int main(int count, char** words) try {
    if (count < 7) throw hd::ConfigError("Too few arguments.");
    const double value = run({words + 1, words + count});
    std::cout << fmt::format("\"value\": {:.9g}}}\n", value);
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n' << usage;
    return 1;
}
