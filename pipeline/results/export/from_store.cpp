// The formats that need only the store.

#include <spdlog/fmt/fmt.h>
#include <algorithm>
#include <cmath>
#include <map>

#include "pipeline/base/text/text.hpp"
#include "pipeline/base/time/utc.hpp"
#include "pipeline/input/files/checks.hpp"
#include "pipeline/results/export/formats.hpp"
#include "pipeline/results/export/heimdall.hpp"
#include "pipeline/results/export/presto_info.hpp"
#include "pipeline/results/export/voevent.hpp"
#include "pipeline/results/tables/tables.hpp"

namespace hd {
namespace {

namespace fs = std::filesystem;

void require_tsamp(const ExportJob& job) {
    if (job.header().tsamp > 0) return;
    input::refuse(job.observation.store.string(),
                  "this format counts in samples, and their length is not known. Replay the table with --tsamp.");
}

/// The spectrum after the last that was read.
std::int64_t end_of_search(const ExportJob& job) {
    return job.observation.origin.extent.first_sample + std::llround(job.observation.seconds_read / job.header().tsamp);
}

/// A stream and a table give no length of their own.
std::int64_t presto_length(const ExportJob& job) {
    const Header& header = job.header();
    if (header.samples > 0 && header.samples != endless) return header.samples;
    std::int64_t end = end_of_search(job);
    for (const Candidate& c : job.observation.candidates) end = std::max(end, sample_of(c, header).value_or(0) + 1);
    return end;
}

}  // namespace

std::string to_heimdall(const ExportJob& job) {
    require_tsamp(job);
    const Header& header = job.header();
    const Origin& origin = job.observation.origin;
    const std::vector<float> dms = heimdall_dms(header, {origin.searched.dm_min, origin.searched.dm_max});
    std::map<std::string, std::string> files;
    const auto file_of = [&](std::int64_t sample) -> std::string& {
        const std::int64_t block = job.one_file ? 0 : std::max<std::int64_t>(sample, 0) / heimdall_gulp;
        return files[heimdall_file_name(header, block * heimdall_gulp)];
    };
    // A block that was searched has a file, even if that is empty.
    const std::int64_t first = origin.extent.first_sample;
    const std::int64_t end = std::max(end_of_search(job), first + 1);
    for (std::int64_t sample = first - first % heimdall_gulp; sample < end; sample += heimdall_gulp) file_of(sample);
    for (const Candidate& candidate : job.observation.candidates) {
        const HeimdallRow row = heimdall_row(candidate, header, dms);
        file_of(row.sample) += row.line();
    }
    for (const auto& [name, rows] : files) {
        write_file(job.add(job.alone ? fs::path(name) : fs::path(job.observation.stem) / name).draft, rows);
    }
    return {};
}

std::string to_presto(const ExportJob& job) {
    require_tsamp(job);
    const Header& header = job.header();
    std::map<std::string, std::string> by_dm;
    const std::vector<Candidate>& candidates = job.observation.candidates;
    // One file is filed under the DM of its brightest event.
    const auto brightest = std::ranges::max_element(candidates, {}, &Candidate::snr);
    for (const Candidate& c : candidates) {
        by_dm[fmt::format("{:.2f}", job.one_file ? brightest->dm : c.dm)] +=
            fmt::format("{:7.2f} {:7.2f} {:13.6f} {:10}     {:3}\n", c.dm, c.snr, c.time_s,
                        sample_of(c, header).value_or(0), std::max(std::llround(c.width_s / header.tsamp), 1LL));
    }
    if (by_dm.empty()) by_dm[fmt::format("{:.2f}", job.observation.origin.searched.dm_min)];
    for (const auto& [dm, rows] : by_dm) {
        const std::string base = job.observation.stem + "_DM" + dm;
        const ExportFolder::Place events = job.add(base + ".singlepulse");
        write_file(events.draft, rows.empty() ? "" : "# DM      Sigma      Time (s)     Sample    Downfact\n" + rows);
        // The time series that was searched has its own.
        std::error_code unknown;
        const std::vector<DataFile>& data = job.observation.origin.files;
        if (!data.empty() && fs::equivalent(fs::path(events.target).replace_extension(".dat"), data[0].path, unknown))
            continue;
        const std::string stem = events.target.stem().string();
        write_file(job.add(stem + ".inf").draft,
                   presto_info(header, stem, input::to_number(dm).value_or(0), presto_length(job),
                               "Exported by hodr. There is no time series."));
    }
    return {};
}

std::string to_transientx(const ExportJob& job) {
    const Header& header = job.header();
    const std::vector<DataFile>& files = job.observation.origin.files;
    fs::path data = files.empty() ? fs::path(header.file) : files.front().path;
    if (!job.options.data_folder.empty()) data = fs::absolute(job.options.data_folder / data.filename());
    const std::string file = one_line(data.string());
    const std::string beam = fmt::format("cfbf{:05}", header.beam);

    const std::string base = fmt::format("{}_{:.10f}_{}", job.observation.stem, mjd_of(header.start), beam);
    std::string rows;
    for (const Candidate& c : job.observation.candidates) {
        rows += fmt::format("{}\t{}\t{}\t{:.2f}\t{:.2f}\t{:.1f}\t{:.0f}\t{:.0f}\t{}_{}.png\t1\t{}\n", beam, c.id,
                            long_mjd(header.start, as_printed(c.time_s)), c.dm, std::max(c.width_s * 1e3, 0.01), c.snr,
                            c.freq_high_mhz, c.freq_low_mhz, base, c.id, file);
    }
    if (job.one_file) return rows;
    write_file(job.add(base + ".cands").draft, rows);
    return {};
}

std::string to_voevent(const ExportJob& job) {
    for (const Candidate& candidate : job.observation.candidates) {
        write_file(job.add(fmt::format("{}_{}.xml", job.observation.stem, candidate.id)).draft,
                   format_voevent(candidate, job.header(), job.options.voevent));
        job.step();
    }
    return {};
}

}  // namespace hd
