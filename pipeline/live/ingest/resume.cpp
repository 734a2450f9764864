#include "pipeline/live/ingest/resume.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <fstream>

#include "pipeline/base/io/text_file.hpp"

namespace hd::ingest {
namespace {

constexpr std::size_t most_joints = 64;

}  // namespace

ResumeNotes::ResumeNotes(const std::filesystem::path& folder, int source)
    : path_(folder / ".resume" / std::to_string(source)) {
    std::ifstream in(path_);
    for (std::string kind; in >> kind;) {
        if (Joint j; kind == "joint" && in >> j.header_checksum >> j.fingerprint >> j.sample) joints_.push_back(j);
        if (kind == "kill" && !(in >> killed_ >> kill_.sample >> kill_.final_until_s)) killed_.clear();
        if (ResumePoint::Pulse p; kind == "pulse" && in >> p.time_s >> p.dm >> p.width_s) kill_.recovered.push_back(p);
    }
}

void ResumeNotes::save() const {
    std::string text;
    for (const Joint& j : joints_) text += fmt::format("joint {} {} {}\n", j.header_checksum, j.fingerprint, j.sample);
    if (!killed_.empty()) text += fmt::format("kill {} {} {}\n", killed_, kill_.sample, kill_.final_until_s);
    for (const auto& p : kill_.recovered) text += fmt::format("pulse {} {} {}\n", p.time_s, p.dm, p.width_s);
    make_folder(path_.parent_path());
    const std::string draft = path_.string() + ".new";
    write_file(draft, text);
    if (std::rename(draft.c_str(), path_.c_str()) != 0) cannot_write(path_);
}

void ResumeNotes::note_joint(Joint joint) {
    if (joints_.size() >= most_joints) joints_.erase(joints_.begin());
    joints_.push_back(std::move(joint));
    save();
}

void ResumeNotes::note_kill(const std::string& fingerprint, std::int64_t sample, double final_until_s,
                            std::span<const Candidate> triggers) {
    constexpr double before_any_pulse_s = -1e9;  // infinity could not be read back
    std::erase_if(kill_.recovered,
                  [&](const auto& pulse) { return killed_ != fingerprint || pulse.time_s < final_until_s; });
    killed_ = fingerprint;
    kill_.sample = sample;
    kill_.final_until_s = std::fmax(final_until_s, before_any_pulse_s);
    for (const Candidate& c : triggers) kill_.recovered.push_back({c.time_s, c.dm, c.width_s});
    save();
}

const ResumeNotes::Joint* ResumeNotes::joint_of(const std::string& header_checksum) const {
    const auto found = std::ranges::find(joints_.rbegin(), joints_.rend(), header_checksum, &Joint::header_checksum);
    return found == joints_.rend() ? nullptr : &*found;
}

void ResumeNotes::complete(const std::string& fingerprint, ResumePoint& point) const {
    if (fingerprint != killed_ || point.sample != kill_.sample) return;
    point.final_until_s = kill_.final_until_s;
    point.recovered = kill_.recovered;
}

ResumeFilter::ResumeFilter(const Header& header, ResumePoint point)
    : point_(std::move(point)), top_mhz_(std::ranges::max(header.freq_mhz)) {}

/// Two fits are of one pulse if their sweeps stay within two widths of each other, in the band of the second.
bool ResumeFilter::was_recovered(const Candidate& c) const {
    return std::ranges::any_of(point_.recovered, [&](const ResumePoint::Pulse& pulse) {
        const auto gap_s = [&](double mhz) {
            return std::abs(c.time_s - pulse.time_s + (c.dm - pulse.dm) * delay_per_dm(mhz, top_mhz_));
        };
        return std::max(gap_s(c.freq_high_mhz), gap_s(c.freq_low_mhz)) < 2 * std::max<double>(c.width_s, pulse.width_s);
    });
}

void ResumeFilter::apply(Records& records) {
    const auto was_sent = [&](const Candidate& c) {
        if (was_recovered(c)) repeats_.insert(c.trigger);
        return c.time_s < point_.final_until_s || repeats_.contains(c.trigger);
    };
    std::erase_if(records.early, was_sent);
    std::erase_if(records.provisional, was_sent);
    std::erase_if(records.candidates, [&](const Candidate& c) {
        const bool stored = c.time_s < point_.final_until_s || repeats_.contains(c.trigger);
        if (stored && c.trigger > 0) records.withdrawn.push_back(c);  // in case its first fit lay later
        return stored;
    });
}

}  // namespace hd::ingest
