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
        if (Candidate c; kind == "pulse" && in >> c.time_s >> c.dm >> c.width_s >> c.snr >> c.features.score)
            kill_.recovered.push_back(c);
    }
}

void ResumeNotes::save() const {
    std::string text;
    for (const Joint& j : joints_) text += fmt::format("joint {} {} {}\n", j.header_checksum, j.fingerprint, j.sample);
    if (!killed_.empty()) text += fmt::format("kill {} {} {}\n", killed_, kill_.sample, kill_.final_until_s);
    for (const Candidate& c : kill_.recovered) {
        const float score = std::fmin(c.features.score, 1.0F);  // 1 passes the rules as NaN does, and can be read back
        text += fmt::format("pulse {} {} {} {} {}\n", c.time_s, c.dm, c.width_s, c.snr, score);
    }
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
    kill_.recovered.insert(kill_.recovered.end(), triggers.begin(), triggers.end());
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

ResumeFilter::ResumeFilter(const Header& header, ResumePoint point, const TriggerRules& rules)
    : point_(std::move(point)), rules_(rules), top_mhz_(std::ranges::max(header.freq_mhz)) {}

/// Their sweeps must stay within two widths of each other, in the band of the fit.
bool ResumeFilter::is_same_pulse(const Candidate& recovered, const Candidate& fit) const {
    const auto gap_s = [&](double mhz) {
        return std::abs(fit.time_s - recovered.time_s + (fit.dm - recovered.dm) * delay_per_dm(mhz, top_mhz_));
    };
    return std::max(gap_s(fit.freq_high_mhz), gap_s(fit.freq_low_mhz)) < 2 * std::max(fit.width_s, recovered.width_s);
}

void ResumeFilter::note_repeat(const Candidate& fit) {
    for (const Candidate& recovered : point_.recovered) {
        if (is_same_pulse(recovered, fit) && repeats_.insert(fit.trigger).second && !rules_.pass(recovered))
            unsent_.insert(fit.trigger);
    }
}

std::vector<Candidate> ResumeFilter::apply(Records& records) {
    for (const Candidate& fit : records.early) note_repeat(fit);
    for (const Candidate& fit : records.provisional) note_repeat(fit);
    std::vector<Candidate> to_send;
    for (const std::vector<Candidate>* fits : {&records.provisional, &records.revised, &records.candidates}) {
        for (const Candidate& fit : *fits) {
            // Without a number it awaits no verdict, which could not name the candidate that is stored.
            if (rules_.pass(fit) && unsent_.erase(fit.trigger) > 0) to_send.emplace_back(fit).trigger = 0;
        }
    }
    const auto is_stored = [&](const Candidate& c) {
        return c.time_s < point_.final_until_s || repeats_.contains(c.trigger);
    };
    std::erase_if(records.early, is_stored);
    std::erase_if(records.provisional, is_stored);
    std::erase_if(records.candidates, [&](const Candidate& c) {
        const bool stored = is_stored(c);
        if (stored && c.trigger > 0) records.withdrawn.push_back(c);  // in case its first fit lay later
        return stored;
    });
    return to_send;
}

}  // namespace hd::ingest
