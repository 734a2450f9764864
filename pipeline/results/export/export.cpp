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
};

constexpr auto formats = std::to_array<Format>({{"heimdall", ".cand", to_heimdall},
                                                {"fetch", ".h5", to_fetch},
                                                {"your", ".csv", to_your},
                                                {"presto", ".singlepulse", to_presto},
                                                {"transientx", ".cands", to_transientx},
                                                {"voevent", ".xml", to_voevent},
                                                {"fil", ".fil", to_fil}});

const Format& find_format(const std::string& name) {
    const auto* const found = std::ranges::find(formats, input::lower_case(name), &Format::name);
    if (found != formats.end()) return *found;
    std::string names;
    for (const Format& format : formats) names.append(" ").append(format.name);
    throw ConfigError(fmt::format("'{}' is not a format. Use one of:{}.", name, names));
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
        tbb::parallel_for(std::size_t{0}, observations_.size(), [&](std::size_t i) { take(i); });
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
        const bool alone = observations_.size() == 1;
        try {
            rows_[index] =
                format_.write({observation, options_, device_, folder_.is_one_file(), alone, add, [&] { step(); }});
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
    const Format& format = find_format(options.format);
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
        const std::vector<Selected> observations = select_candidates(runs, options.selection);
        result = Export(format, options, device, observations, destination).run();
    });
    return result;
}

}  // namespace hd
