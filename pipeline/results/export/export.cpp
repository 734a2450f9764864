#include "hd/export.hpp"

#include <oneapi/tbb/parallel_for.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <mutex>

#include "hd/error.hpp"
#include "pipeline/base/io/text_file.hpp"
#include "pipeline/base/text/text.hpp"
#include "pipeline/results/export/formats.hpp"
#include "pipeline/results/export/hdf5.hpp"
#include "pipeline/results/export/voevent.hpp"
#include "pipeline/search/device/choice.hpp"

namespace hd {
namespace {

namespace fs = std::filesystem;

struct Format {
    std::string_view name;
    std::string_view extension;
    std::string (*write)(const ExportJob&);
    bool whole = false;  ///< it holds an observation's data, and no candidates
};

constexpr auto formats = std::to_array<Format>({{"heimdall", ".cand", to_heimdall},
                                                {"fetch", ".h5", to_fetch},
                                                {"your", ".csv", to_your},
                                                {"presto", ".singlepulse", to_presto},
                                                {"transientx", ".cands", to_transientx},
                                                {"voevent", ".xml", to_voevent},
                                                {"fil", ".fil", to_fil},
                                                {"series", ".tim", to_tim, true},
                                                {"dat", ".dat", to_dat, true}});
constexpr Format whole_fil{"fil", ".fil", to_whole_fil, true};

/// Each has a file open.
constexpr std::size_t most_series = 500;

const Format& find_format(const std::string& name) {
    const auto* const found = std::ranges::find(formats, input::lower_case(name), &Format::name);
    if (found != formats.end()) return *found;
    std::string names;
    for (const Format& format : formats) names.append(" ").append(format.name);
    throw ConfigError(fmt::format("'{}' is not a format. Use one of:{}.", name, names));
}

const Format& choose_format(std::span<const fs::path> inputs, const fs::path& output, const ExportOptions& options) {
    const Format& named = find_format(options.format);
    if (named.write == to_tim && input::lower_case(output.extension().string()) == ".dat") return find_format("dat");
    const bool whole = options.whole.wanted || (!inputs.empty() && std::ranges::all_of(inputs, is_data_file));
    return named.write == to_fil && whole ? whole_fil : named;
}

void check_whole(const Format& format, const ExportOptions& options) {
    const WholeOptions& whole = options.whole;
    const Settings& settings = options.machine;
    const ExportSelection& chosen = options.selection;
    const bool is_fil = format.write == to_whole_fil, is_series = format.whole && !is_fil;
    const bool cleaned = format.whole && !whole.raw;
    constexpr std::string_view for_cleaned = "--to series, or --to fil --whole without --raw";
    constexpr std::string_view for_whole = "--to series, or --to fil --whole";
    const auto check = [](bool given, bool applies, std::string_view option, std::string_view use) {
        if (given && !applies) throw ConfigError(fmt::format("{} does nothing here. Use it with {}.", option, use));
    };
    check(whole.wanted, format.whole, "--whole", "--to fil");
    check(!whole.dms.empty(), is_series, "--dm", "--to series");
    check(whole.raw, is_fil, "--raw", "--to fil --whole");
    check(whole.averaging.channels != 1, is_fil, "--channels", "--to fil --whole");
    check(whole.averaging.samples != 1, format.whole, "--samples", for_whole);
    check(settings.start != 0 || settings.duration != 0, format.whole, "--start or --duration", for_whole);
    check(!settings.zap.empty() || !settings.mask.empty(), cleaned, "--zap or --mask", for_cleaned);
    check(!settings.clean, format.whole, "--no-clean", for_whole);
    check(!options.mask, format.whole || format.write == to_fetch || format.write == to_your, "--no-mask",
          "--to fetch, your or series, or --to fil --whole");
    check(chosen.rejected || !chosen.ids.empty() || !chosen.named_ids.empty() || chosen.instead ||
              std::isfinite(chosen.min_snr) || std::isfinite(chosen.min_dm) || std::isfinite(chosen.max_dm) ||
              chosen.top != ExportSelection{}.top || chosen.hide_known || !chosen.label.empty() ||
              options.margin_s != default_cut_margin_s,
          !format.whole, "A choice of candidates, or of their margin,", "a run and a format for candidates");
    if (is_series && (whole.dms.empty() || whole.dms.size() > most_series)) {
        throw ConfigError(
            fmt::format("A series needs its DM. Give 1 to {} of them, as in --dm 56.8 or --dm 50,55,60.", most_series));
    }
    for (const double dm : whole.dms) {
        if (!(dm >= 0 && dm <= 1e6)) throw ConfigError(fmt::format("The DM is {}. Give 0 to 1e6.", dm));
    }
    for (const std::int64_t count : {whole.averaging.samples, whole.averaging.channels}) {
        if (count < 1) throw ConfigError(fmt::format("{} values cannot be averaged. Give 1 or more.", count));
    }
}

void check_numbers(const ExportOptions& options) {
    if (!(options.margin_s >= 0)) {
        throw ConfigError(fmt::format("The margin is {} s. Give 0 or more.", options.margin_s));
    }
    const ExportSelection& selection = options.selection;
    if (selection.min_dm > selection.max_dm) {
        throw ConfigError(
            fmt::format("No DM lies from {} up to {}. Swap the two.", selection.min_dm, selection.max_dm));
    }
}

std::set<fs::path> data_files(const std::vector<Selected>& observations, const fs::path& data_folder) {
    std::set<fs::path> paths;
    std::error_code unknown;
    for (const Selected& observation : observations) {
        for (const DataFile& file : observation.origin.files) {
            paths.insert(fs::weakly_canonical(input::whole_file(file.path), unknown));
            if (!data_folder.empty())
                paths.insert(fs::weakly_canonical(input::whole_file(data_folder / file.path.filename()), unknown));
        }
    }
    return paths;
}

/// Exports observations side by side. It keeps the folder and the counts to one thread at a time.
class Export {
public:
    Export(const Format& format, const ExportOptions& options, Device device, const std::vector<Selected>& observations,
           const Destination& destination)
        : format_(format),
          options_(options),
          device_(device),
          observations_(observations),
          folder_(destination, format.extension, data_files(observations, options.data_folder)),
          rows_(observations.size()) {
        for (const Selected& observation : observations) steps_ += observation.candidates.size() + 1;
    }

    Exported run() {
        const bool is_your = format_.write == to_your;
        const bool shares_table = is_your || (format_.write == to_transientx && folder_.is_one_file());
        const fs::path table =
            shares_table ? folder_.add(std::string(format_.name).append(format_.extension)).draft : "";
        if (format_.whole) {  // one uses all the threads, and much memory
            for (std::size_t i = 0; i < observations_.size(); ++i) take(i);
            result_.whole = observations_.size() - result_.failed;
        } else {
            tbb::parallel_for(std::size_t{0}, observations_.size(), [&](std::size_t i) { take(i); });
        }
        if (result_.failed == observations_.size()) return result_;
        if (shares_table) {
            TextFile file(table);
            if (is_your) file.write(your_columns);
            for (const std::string& rows : rows_) file.write(rows);
            file.close();
        }
        result_.files = folder_.commit();
        return result_;
    }

private:
    void take(std::size_t index) {
        const Selected& observation = observations_[index];
        std::vector<fs::path> drafts;
        const auto add = [&](const fs::path& name) {
            const std::scoped_lock lock(mutex_);
            ExportFolder::Place place = folder_.add(name);
            drafts.push_back(place.draft);
            return place;
        };
        const auto advance = [&](double share) {
            options_.progress((static_cast<double>(index) + share) / static_cast<double>(observations_.size()));
        };
        const bool alone = observations_.size() == 1;
        try {
            rows_[index] = format_.write(
                {observation, options_, device_, folder_.is_one_file(), alone, add, [&] { step(); }, advance});
            const std::scoped_lock lock(mutex_);
            result_.candidates += observation.candidates.size();
        } catch (const InputError& error) {
            if (alone) throw;
            spdlog::error("{}", error.what());
            std::error_code ignored;
            for (const fs::path& draft : drafts) fs::remove(draft, ignored);
            const std::scoped_lock lock(mutex_);
            ++result_.failed;
        }
        step();
    }

    void step() {
        const std::scoped_lock lock(mutex_);
        options_.progress(static_cast<double>(++done_) / static_cast<double>(steps_));
    }

    const Format& format_;
    const ExportOptions& options_;
    Device device_;
    const std::vector<Selected>& observations_;
    std::mutex mutex_;
    ExportFolder folder_;
    std::vector<std::string> rows_;  ///< [observation]; of the shared table
    std::size_t steps_ = 0, done_ = 0;
    Exported result_;
};

}  // namespace

Exported export_runs(std::span<const fs::path> runs, const Destination& destination, const ExportOptions& options) {
    const Format& format = choose_format(runs, destination.folder, options);
    check_whole(format, options);
    check_numbers(options);
    validate(options.voevent);
    validate(options.machine);
    Device device = Device::cpu();
    if (format.write == to_fetch) {
        require_hdf5();
        device = choose_device(options.machine.device);
    }
    Exported result;
    with_threads(options.machine, [&] {
        const std::vector<Selected> observations = format.whole ? select_data(runs, input_options(options.machine))
                                                                : select_candidates(runs, options.selection);
        result = Export(format, options, device, observations, destination).run();
    });
    return result;
}

}  // namespace hd
