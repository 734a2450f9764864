#include "pipeline/batch/survey/assignment.hpp"

#include <algorithm>
#include <charconv>
#include <numeric>
#include <queue>

#include "hd/version.hpp"
#include "pipeline/base/text/text.hpp"
#include "pipeline/input/files/checks.hpp"
#include "pipeline/input/files/find_data.hpp"
#include "pipeline/results/sources/catalogue.hpp"

namespace hd {
namespace {

namespace fs = std::filesystem;

/// What opening a file and writing its results cost, as bytes searched.
constexpr std::int64_t overhead_bytes = 1 << 20;
constexpr std::int64_t usual_task_bytes = std::int64_t{16} << 30;
constexpr std::int64_t most_usual_tasks = 100;

std::vector<Part> parts_of(std::span<const fs::path> files, const Settings& settings, std::int64_t wanted) {
    if (wanted < 2) return {};
    try {
        return split(open_observation(files, input_options(settings))->header(), settings, wanted);
    } catch (const InputError&) {
        return {};  // its task reports it
    }
}

/// From the heaviest down, each item goes to the task that has least so far.
void balance(std::vector<Assignment::Item>& items, const std::vector<std::int64_t>& weights, std::size_t tasks) {
    using Load = std::pair<std::int64_t, std::size_t>;
    std::priority_queue<Load, std::vector<Load>, std::greater<>> lightest;
    for (std::size_t task = 0; task < std::min(tasks, items.size()); ++task) lightest.emplace(0, task);
    std::vector<std::size_t> order(items.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater{}, [&](std::size_t i) { return weights[i]; });
    for (const std::size_t i : order) {
        const auto [load, task] = lightest.top();
        lightest.pop();
        items[i].task = task;
        lightest.emplace(load + weights[i], task);
    }
}

/// A blank and the word. A lone % is the empty word.
std::string word(std::string_view text) {
    std::string out = text.empty() ? " %" : " ";
    for (const char c : text) {
        const bool harmless = input::is_letter(c) || input::is_digit(c) || std::string_view("/._-+:,").find(c) < 7;
        out += harmless ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
    return out;
}

std::string text_of(std::string_view word) {
    std::string text;
    for (std::size_t i = 0; i < word.size(); ++i) {
        if (word[i] != '%') {
            text += word[i];
        } else if (unsigned code = 0; i + 2 < word.size()) {
            std::from_chars(&word[i + 1], &word[i + 2] + 1, code, 16);
            text += static_cast<char>(code);
            i += 2;
        }
    }
    return text;
}

/// Returns whether the line makes sense.
bool read_line(Assignment& to, std::string_view key, const std::vector<std::string>& values) {
    std::vector<double> numbers;
    numbers.reserve(values.size());
    for (const std::string& value : values) numbers.push_back(input::to_number(value).value_or(-1));
    const bool plain = std::ranges::all_of(numbers, [](double number) { return number >= 0 && number <= 1e9; });
    if (values.empty()) return false;
    if (key == "directory") {
        to.directory = values[0];
    } else if (key == "output") {
        to.destination.folder = values[0];
    } else if (key == "overwrite") {
        to.destination.overwrite = values[0] == "true";
    } else if (key == "report") {
        to.destination.report = values[0] == "true";
    } else if (key == "setting") {
        find_setting(values[0]).assign(to.settings, std::span(values).subspan(1));
    } else if (key == "observation") {
        to.observations.emplace_back(values.begin(), values.end());
    } else if (key == "task" && plain && !to.observations.empty() && (values.size() == 1 || values.size() == 4)) {
        to.items.push_back({static_cast<std::size_t>(numbers[0]), to.observations.size() - 1});
        if (values.size() == 4) to.items.back().part = Part{numbers[1], numbers[2], numbers[3]};
    } else {
        return key == "hodr" && values[0] == version;
    }
    return true;
}

}  // namespace

std::size_t Assignment::tasks() const { return items.empty() ? 0 : std::ranges::max(items, {}, &Item::task).task + 1; }

Assignment assign(std::span<const fs::path> files, const Destination& destination, const Settings& settings,
                  std::size_t tasks) {
    check_named(destination);
    load_catalogue(settings.catalogue);
    Assignment out{fs::current_path(), destination, settings,
                   group_observations(find_data(files, destination.folder), input_options(settings))};
    std::vector<std::int64_t> bytes;
    for (const auto& observation : out.observations) bytes.push_back(bytes_of(observation) + overhead_bytes);
    // Finished observations count too, so that a second submission makes the same parts and keeps those it has.
    const std::int64_t total = std::reduce(bytes.begin(), bytes.end());
    const std::int64_t count =
        tasks > 0 ? static_cast<std::int64_t>(tasks) : std::min(total / usual_task_bytes + 1, most_usual_tasks);
    const std::int64_t share = total / count + 1;

    std::vector<std::int64_t> weights;
    const std::vector<Job> jobs = search_jobs(out.observations, settings, {});
    for (const std::size_t i : Batch(jobs, destination).unfinished()) {
        const std::vector<Part> parts = parts_of(out.observations[i], settings, (bytes[i] + share / 2) / share);
        if (parts.empty()) out.items.push_back({.observation = i});
        for (const Part& part : parts) out.items.push_back({.observation = i, .part = part});
        weights.resize(out.items.size(), bytes[i] / std::max<std::int64_t>(std::ssize(parts), 1));
    }
    balance(out.items, weights, count);
    return out;
}

std::string to_text(const Assignment& assignment) {
    const Destination& destination = assignment.destination;
    std::string text = fmt::format("hodr {}\ndirectory{}\noutput{}\noverwrite {}\nreport {}\n", version,
                                   word(assignment.directory.string()), word(destination.folder.string()),
                                   destination.overwrite, destination.report);
    for (const Setting& setting : all_settings()) {
        text += "setting" + word(setting.name);
        for (const std::string& item : setting.items(assignment.settings)) text += word(item);
        text += '\n';
    }
    auto item = assignment.items.begin();
    for (std::size_t i = 0; i < assignment.observations.size(); ++i) {
        text += "observation";
        for (const fs::path& file : assignment.observations[i]) text += word(file.string());
        for (; item != assignment.items.end() && item->observation == i; ++item) {
            text += fmt::format("\n  task {}", item->task);
            if (const auto& part = item->part)
                text += fmt::format(" {} {} {}", part->start, part->duration, part->own_s);
        }
        text += '\n';
    }
    return text + "end\n";
}

Assignment read_assignment(const fs::path& path) {
    Assignment assignment;
    bool ended = false;
    input::for_each_line(input::File(path), [&](std::string_view line, std::int64_t number) {
        const auto words = input::words(line);
        if (words.empty()) return;
        ended = words.front() == "end";
        std::vector<std::string> values;
        std::transform(words.begin() + 1, words.end(), std::back_inserter(values), text_of);
        if (!ended && !read_line(assignment, words.front(), values)) {
            input::refuse(fmt::format("{}:{}", path.string(), number),
                          "'{}' is not from a plan of hodr {}. Submit again.", input::printable(line), version);
        }
    });
    if (!ended || assignment.observations.empty()) input::refuse(path.string(), "the plan is cut short. Submit again.");
    return assignment;
}

}  // namespace hd
