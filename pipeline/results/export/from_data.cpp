// The formats that need the data.

#include <oneapi/tbb/parallel_for.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <bit>

#include "pipeline/input/files/checks.hpp"
#include "pipeline/input/files/relabelled.hpp"
#include "pipeline/results/export/cut.hpp"
#include "pipeline/results/export/formats.hpp"
#include "pipeline/results/export/hdf5.hpp"
#include "pipeline/results/store/searched_data.hpp"
#include "pipeline/results/tables/tables.hpp"

namespace hd {
namespace {

namespace fs = std::filesystem;

/// Names a file for each candidate, so that one in the way is found at once, and then makes them side by side.
std::vector<ExportFolder::Place> each_candidate(const ExportJob& job,
                                                const std::function<std::string(const Candidate&)>& name,
                                                const std::function<void(const Candidate&, const fs::path&)>& make) {
    const std::vector<Candidate>& candidates = job.observation.candidates;
    std::vector<ExportFolder::Place> places;
    places.reserve(candidates.size());
    for (const Candidate& candidate : candidates) places.push_back(job.add(name(candidate)));
    tbb::parallel_for(std::size_t{0}, candidates.size(), [&](std::size_t i) {
        make(candidates[i], places[i].draft);
        job.step();
    });
    return places;
}

std::vector<ExportFolder::Place> write_cuts(const ExportJob& job, const Source& source,
                                            const std::function<SampleRange(const Candidate&)>& range) {
    return each_candidate(
        job, [&](const Candidate& c) { return fmt::format("{}_{}.fil", job.observation.stem, c.id); },
        [&](const Candidate& c, const fs::path& path) { write_cut(source, range(c), path); });
}

/// The channels that are masked at most of some instants, evenly spread over `range`.
std::vector<bool> mostly_masked(std::span<const MaskedRegion> regions, SampleRange range, int channels) {
    constexpr int instants = 31;
    std::vector<std::uint32_t> masked_at(channels);
    for (const MaskedRegion& region : regions) {
        if (region.end_sample <= range.first || region.first_sample >= range.end) continue;
        std::uint32_t covered = 0;
        for (int i = 0; i < instants; ++i) {
            const std::int64_t sample = range.first + (range.end - range.first) * (2 * i + 1) / (2L * instants);
            if (sample >= region.first_sample && sample < region.end_sample) covered |= 1U << i;
        }
        for (int c = std::max(region.first_channel, 0); c < std::min(region.end_channel, channels); ++c) {
            masked_at[c] |= covered;
        }
    }
    std::vector<bool> masked(channels);
    for (int c = 0; c < channels; ++c) masked[c] = std::popcount(masked_at[c]) > instants / 2;
    return masked;
}

/// What was masked in some channels. A stretch masked in all of them is left for the classifier to see.
std::vector<MaskedRegion> channel_masks(const ExportJob& job) {
    if (!job.options.mask) return {};
    std::vector<MaskedRegion> regions = job.observation.origin.extent.user_mask;
    Store(job.observation.store).each_stretch(false, [&](const Records& records) {
        regions.insert(regions.end(), records.masks.begin(), records.masks.end());
    });
    std::erase_if(regions,
                  [&](const MaskedRegion& r) { return r.end_channel - r.first_channel >= job.header().channels(); });
    return regions;
}

/// Whether `your` reads these data as they are meant. It goes by the name's ending, and takes channel 0 for the
/// highest.
bool your_reads(const Source& source, const std::vector<DataFile>& files) {
    const Header& header = source.header();
    const Packing& packing = source.packing();
    const fs::path ending = files.front().path.extension();
    if (files.size() > 1 || header.removed_dm != 0 || packing.kind == SampleKind::signed_integer ||
        !input::evenly_spaced(header.freq_mhz, -header.channel_mhz, 1e-2 * header.channel_mhz)) {
        return false;
    }
    if (header.format == "psrfits")
        return (ending == ".fits" || ending == ".sf") && packing.bits == 8 && packing.summed == 1;
    return header.format == "sigproc" && ending == ".fil" && packing.bits >= 8 && packing.products == 1;
}

/// your_candmaker.py 0.6.7 fails on a coordinate that is missing or 0.
bool your_knows(std::optional<double> degrees) { return degrees.value_or(0) != 0; }

/// With a hair more than 0 for such a coordinate, and without refdm, a key that `your` cannot read.
Header header_for_your(Header header) {
    header.removed_dm = 0;
    for (auto* degrees : {&header.ra_deg, &header.dec_deg}) {
        if (!your_knows(*degrees)) *degrees = 1e-8;
    }
    return header;
}

/// The cell that names a file of the channels that the user masked, counted from the highest; empty if there are none.
std::string your_mask(const ExportJob& job) {
    const Header& header = job.header();
    const std::vector<bool> masked =
        mostly_masked(job.observation.origin.extent.user_mask, {0, header.samples}, header.channels());
    const std::vector<int> order = descending_channels(header);
    std::string lines;
    for (std::size_t i = 0; i < order.size(); ++i) {
        if (masked[order[i]]) lines += fmt::format("{}\n", i);
    }
    if (lines.empty() || !job.options.mask) return {};
    const ExportFolder::Place place = job.add(job.observation.stem + ".bad_chans");
    write_file(place.draft, lines);
    return path_cell(fs::absolute(place.target).string());
}

}  // namespace

std::unique_ptr<Source> data_of(const ExportJob& job) {
    if (job.observation.store.empty()) {
        std::vector<fs::path> paths;
        paths.reserve(job.observation.origin.files.size());
        for (const DataFile& file : job.observation.origin.files) paths.push_back(file.path);
        return open_observation(paths, input_options(job.options.machine));
    }
    if (job.observation.origin.files.empty()) {
        input::refuse(
            job.observation.store.string(),
            "this format needs the data, and they were not in a file. Use heimdall, presto, transientx or voevent.");
    }
    try {
        return open_data(job.observation.origin, job.options.data_folder);
    } catch (const InputError& error) {
        input::refuse(job.observation.store.string(), "this format needs the data that were searched: {}.",
                      error.what());
    }
}

std::string to_fil(const ExportJob& job) {
    if (job.observation.candidates.empty()) return {};
    write_cuts(job, *data_of(job),
               [&](const Candidate& c) { return cut_range(c, job.header(), job.options.margin_s); });
    return {};
}

std::string to_fetch(const ExportJob& job) {
    if (job.observation.candidates.empty()) return {};
    const Header& header = job.header();
    const auto source = data_of(job);
    const std::vector<MaskedRegion> masks = channel_masks(job);
    const auto name = [&](const Candidate& c) { return fetch_name(heimdall_row(c, header), header) + ".h5"; };
    each_candidate(job, name, [&](const Candidate& candidate, const fs::path& path) {
        const HeimdallRow row = heimdall_row(candidate, header);
        const std::vector<bool> blank = mostly_masked(masks, cut_range(candidate, header), header.channels());
        write_fetch_file(path, fetch_images(*source, row, blank, job.device), candidate, *source, blank);
    });
    return {};
}

std::string to_your(const ExportJob& job) {
    const std::vector<Candidate>& candidates = job.observation.candidates;
    if (candidates.empty()) return {};
    const Header& header = job.header();
    const auto source = data_of(job);
    const bool readable = your_reads(*source, job.observation.origin.files);
    if (!readable) spdlog::info("{}: `your` cannot read these data as they are, so its table names cuts.", header.file);
    // A cut holds all that `your` would have read of the whole file.
    const auto range = [&](const Candidate& candidate) {
        const SampleRange least = cut_range(candidate, header, job.options.margin_s);
        const SampleRange window = fetch_window(heimdall_row(candidate, header), header);
        return SampleRange{std::clamp<std::int64_t>(window.first - 1, 0, least.first) / 8 * 8,
                           std::clamp(window.end + 1, least.end, header.samples)};
    };
    std::vector<ExportFolder::Place> cuts;
    if (job.options.cuts || !readable) {
        cuts = write_cuts(job, Relabelled(*source, header_for_your(source->header())), range);
    } else if (!your_knows(header.ra_deg) || !your_knows(header.dec_deg)) {
        spdlog::warn("{}: your_candmaker.py 0.6.7 fails on data without a sky position. With --cuts it works.",
                     header.file);
    }
    const std::string mask = your_mask(job);
    std::string rows;
    for (std::size_t i = 0; i < candidates.size(); ++i) {
        const HeimdallRow row = heimdall_row(candidates[i], header);
        const fs::path file = fs::absolute(cuts.empty() ? fs::path(source->header().file) : cuts[i].target);
        const std::int64_t sample = row.sample - (cuts.empty() ? 0 : range(candidates[i]).first);
        rows += fmt::format("{},{:.3f},{:.9f},{},{:.5f},0,{},1\n", path_cell(file.string()), row.snr,
                            static_cast<double>(sample) * header.tsamp, row.filter, header.dm_left(row.dm), mask);
    }
    return rows;
}

}  // namespace hd
