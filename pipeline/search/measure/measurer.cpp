#include "pipeline/search/measure/measurer.hpp"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <optional>

#include "pipeline/search/condition/raw_spectra.hpp"
#include "pipeline/search/measure/evidence.hpp"
#include "pipeline/search/measure/noise.hpp"
#include "pipeline/search/measure/resemblance.hpp"
#include "pipeline/search/measure/sweep_cutter.hpp"
#include "pipeline/search/measure/verdict.hpp"

namespace hd {
namespace {

/// Groups measured together, and the cells of the pictures that are cut at a time.
constexpr std::size_t batch = 1024;
constexpr std::int64_t file_cells = 1 << 20;
constexpr std::int64_t stream_cells = 1 << 18;
/// Rows of a picture for a first look, and of the series for the noise.
constexpr int look_rows = kernels::most_slices;
constexpr int noise_rows = 4;

/// A level keeps the sweeps that it searches, and those whose smearing would leave the next level too few bins.
double held_dm(const Plan& plan, int level) {
    const double smeared =
        plan.coherent_dm + 2 * kernels::widest_boxcar * plan.levels[level].sample_s / plan.mean_smear;
    return std::max(plan.levels[level].dm_max, std::min(smeared, plan.dm_max));
}

/// Twice the logarithm of the odds against interference, which has the share `usual` of the data, having the share
/// `found` of so many independent places.
float surprise(float found, float usual, float places) {
    const auto part = [](float p, float q) { return p > 0 ? p * std::log(p / std::max(q, 1e-6F)) : 0; };
    return found > usual ? 2 * places * (part(found, usual) + part(1 - found, 1 - usual)) : 0;
}

}  // namespace

/// One fit on its way: looks until the boxcar has settled, rough fits until the picture suits, and a final fit.
struct Measurer::Job {
    enum class Stage : std::uint8_t { look, compare, fit, final, done };
    struct Ordered {
        Frame frame;
        int number;  ///< in the cutter; negative if it is to be cut from the source
    };

    std::size_t index = 0;  ///< of its group
    Group group;
    int level = 0;  ///< of the hit
    double sweep_end = 0;
    Guess start, guess;
    bool extra = false;
    bool may_restore = true;    ///< what the cleaning weighed down may be the pulse itself
    bool restores = false;      ///< and some of it has been
    bool projects = true;       ///< the loud spectra are taken out
    double compared_width = 0;  ///< s; of the guess when it was tried whether that helps, or else 0

    Stage stage = Stage::look;
    int moves = 0;
    std::vector<Ordered> ordered{};  ///< the pulse; for the final fit also the noise
    std::vector<bool> live{};        ///< [coarse channel]: whether it had any weight in the last picture
    Fit fit{};                       ///< without a spectrum until one has been made
    std::optional<Event> event{};
    std::vector<Guess> neighbours{};
    std::shared_ptr<const Event> brighter{};  ///< beside which it was found

    [[nodiscard]] bool compared() const { return compared_width > 0; }

    /// Another fit for the same group.
    [[nodiscard]] Job again(const Guess& from, bool restoring) const {
        Job job{index, group, level, sweep_end, from, from, extra || event.has_value(), restoring};
        job.brighter = brighter;
        job.projects = projects;
        job.compared_width = compared() ? std::max(compared_width, from.width) : 0;
        return job;
    }

    /// The picture to fit, with baselines taken off. Sets `pulse` to the bins that the guess reaches. Only for a
    /// `final` fit are both of `pictures` of use afterwards.
    const Picture& prepare(Pictures& pictures, Bins& pulse, bool final = false) {
        const Frame& frame = pictures.clean.frame;
        const auto width = static_cast<float>(guess.width / frame.bin_s);
        const int first = guess.first_channel / frame.per;
        const int end = kernels::divide_up(guess.end_channel, frame.per);
        pulse = Bins::around(frame.bin_of(guess.time), 1.5F * width, frame.bins);
        const float around = pictures.clipped_around(first, end, pulse);
        pictures.clean.subtract_baseline(pulse, around > quiet_share);
        if (may_restore && !restores) {
            // Interference alone would have about as much of the sweep weighed down as of the data around it.
            const float lost =
                pictures.clipped(first, end, Bins::around(frame.bin_of(guess.time), width / 2, frame.bins));
            const double widths =
                std::abs(guess.dm) * (pictures.clean.delay[end - 1] - pictures.clean.delay[first]) / guess.width;
            const float places = std::clamp(static_cast<float>(widths), 1.0F, static_cast<float>(end - first));
            const bool doubtful = around > quiet_share && guess.snr < kernels::broad_clip_sigmas;
            restores = lost > 0.5F ||
                       surprise(lost, doubtful ? around : quiet_share / 4, places) > (doubtful ? parameter_price : 1);
        }
        if (frame.per == 1 && (restores || final)) pictures.plain.subtract_baseline(pulse, false);
        if (!restores || frame.per > 1) return pictures.clean;
        pulse = pictures.reach_of(frame.bin_of(guess.time), width, first, end);
        Picture& picture = final ? pictures.restored = pictures.clean : pictures.clean;
        restore(picture, pictures.plain, pulse, width);
        return picture;
    }
};

Measurer::History Measurer::history(const Plan& plan, int level) {
    const double slope = held_dm(plan, level) / plan.levels[level].sample_s;
    // The coarse levels are small, and show a whole sweep as it was recorded.
    const bool coarse = (2 << level) >= plan.chunk;
    return {static_cast<std::int64_t>(plan.sweep(slope)) + noise_bins, coarse ? 0 : slope};
}

double Measurer::reach(const Plan& plan, int scale) {
    return plan.sweep(dm_reach(plan)) + picture_bins / 2.0 * plan.levels[plan.top_of(scale)].sample_s;
}

int Measurer::source_level(const Plan& plan) {
    // A pulse shows that it is not smeared only where the smearing is two bins or more.
    const double smear = plan.mean_smear * std::max(std::abs(plan.dm_max - plan.coherent_dm), plan.coherent_dm);
    if (smear < 2 * plan.tsamp) return -1;
    return std::min(std::ilogb(smear / plan.tsamp) + Plan::finer_levels, plan.top());
}

Measurer::Measurer(const Plan& plan, const Sizes& sizes, Arena& arena)
    : plan_(plan),
      most_cells_(sizes.stream ? stream_cells : file_cells),
      cutter_(plan.band, arena.copy(plan.band.delay)) {}

bool Measurer::holds(const Job& job, int level, double dm) const {
    return level >= job.level || (level >= job.level - Plan::finer_levels && dm <= held_dm(plan_, level) * 1.02);
}

/// Clipping may leave a bright pulse its best hit in a level that is too fine for it.
int Measurer::coarsest_for(const Job& job) const {
    int level = job.level;
    while (level < plan_.top_of(plan_.scale_of(job.level)) && plan_.uses(level + 1)) ++level;
    return level;
}

/// The coarsest at which the guess is half a tile wide, as far as it can be had.
int Measurer::level_for(const Job& job) const {
    const bool from_source = !job.fit.shape.smeared && job.level <= source_level(plan_);
    int level = coarsest_for(job);
    while (level > 0 && job.guess.width < kernels::tile_samples / 2.0 * plan_.levels[level].sample_s * 0.99 &&
           (from_source || holds(job, level - 1, job.guess.dm))) {
        --level;
    }
    return level;
}

Freedom Measurer::freedom(const Job& job) const {
    return {.bands = plan_.band.rows() >= kernels::most_slices ? static_cast<int>(plan_.settings.bands) : 1,
            .dm_min = plan_.tells_dm() ? -dm_reach(plan_) : plan_.dm_min,
            .dm_max = dm_reach(plan_),
            .width_max = 2 * kernels::tile_samples * plan_.levels[coarsest_for(job)].sample_s,
            .coherent_dm = plan_.coherent_dm,
            .threshold = static_cast<float>(plan_.settings.threshold)};
}

void Measurer::order(Job& job, const Data& data) {
    const Guess& guess = job.guess;
    const int level = level_for(job);
    const bool held = holds(job, level, guess.dm);
    const double bin_s = plan_.levels[level].sample_s;
    const auto sample = [&](double time) { return static_cast<std::int64_t>(std::floor(time / bin_s)); };
    const std::int64_t first = data.stretch.first >> level;
    const std::int64_t end = std::clamp(sample(job.sweep_end + ahead(job.group.best.width)), first,
                                        kernels::divide_up(data.stretch.end, std::int64_t{1} << level));
    const History kept = held ? history(plan_, level) : History{sample(plan_.sweep(plan_.dm_max)) + noise_bins, 0};
    Frame frame{.level = level,
                .bin_s = bin_s,
                .dm = guess.dm,
                .valid_first = std::clamp(sample(job.sweep_end) - kept.samples, first, end),
                .valid_end = end,
                .oldest = sample(job.sweep_end) - kept.samples,
                .kept_slope = kept.slope,
                .end_channel = plan_.band.coarse_count(),
                .projects = job.projects && held};
    const auto add = [&](int bins, std::int64_t before) {
        frame.first = sample(guess.time) - before;
        frame.bins = bins;
        job.ordered.push_back({frame, held ? cutter_.add(frame, data) : -1});
    };
    job.ordered.clear();

    if (job.stage == Job::Stage::look && !job.restores) {
        frame.per = kernels::divide_up(frame.end_channel, look_rows);
        return add(picture_bins * 3 / 4, picture_bins / 2);
    }
    if (job.stage != Job::Stage::compare) add(picture_bins, picture_bins / 2);
    if (job.stage == Job::Stage::look || job.stage == Job::Stage::fit) return;

    frame.first_channel = guess.first_channel;
    frame.end_channel = guess.end_channel;
    frame.per = kernels::divide_up(guess.end_channel - guess.first_channel, noise_rows);
    // Mostly the past; at the start of the data, what there is of the future.
    const std::int64_t past = sample(guess.time + guess.dm * plan_.band.coarse[guess.end_channel - 1].delay) - first;
    const std::int64_t before = std::clamp<std::int64_t>(past, 0, noise_bins - picture_bins / 4);
    add(noise_bins, before);
    frame.projects = false;
    if (job.stage == Job::Stage::compare) add(noise_bins, before);
}

float Measurer::noise_left(const Job& job, const Frame& frame, const Data& data) {
    const Guess& guess = job.guess;
    if (!frame.projects) return 1;
    return data.noise.noise(frame.level, job.sweep_end, guess.dm, guess.width, guess.first_channel, guess.end_channel);
}

Pictures Measurer::pictures(const Job& job, int which, const Data& data) const {
    const auto& [frame, number] = job.ordered[which];
    if (number < 0) return {frame, cut_from_source(frame, data.stretch, plan_.band, job.live), plan_.band, 1};
    Pictures both(frame, cutter_[number], plan_.band, noise_left(job, frame, data));
    if (job.brighter && which == 0) {
        both.clean.leave_out(*job.brighter);
        both.plain.leave_out(*job.brighter);
    }
    return both;
}

void Measurer::take_look(Job& job, const Data& data) const {
    Pictures both = pictures(job, 0, data);
    Bins pulse;
    const Picture& picture = job.prepare(both, pulse);
    if (job.restores && picture.frame.per > 1) return;  // it takes every coarse channel to tell what to restore
    Guess& guess = job.guess;
    // A hit from the full band stays there for now, or any brighter sweep that crosses it would draw it away.
    Freedom limits = freedom(job);
    if (guess.end_channel - guess.first_channel == plan_.band.coarse_count()) limits.bands = 1;
    const float before = guess.snr;
    const bool settled = look(picture, limits, guess);
    const bool stalled = job.moves > 0 && guess.snr <= before;
    const float needed = boxcar_share * limits.threshold * (settled || job.moves > 0 ? 1 : std::sqrt(boxcar_share));
    const float left = job.compared() ? 1 : noise_left(job, picture.frame, data);
    if (left < boxcar_share && guess.snr >= needed * square(left)) {
        job.stage = Job::Stage::compare;
    } else if (guess.snr < needed) {
        job.stage = Job::Stage::done;
    } else if (++job.moves >= most_moves || settled || stalled) {
        job.stage = Job::Stage::fit;
    }
}

/// Spectra that were learnt from a bright pulsar take much of each of its pulses, and spread it over the sweeps of the
/// others. So they are taken out only if that lowers the noise along this sweep by more than it lowers the pulse.
void Measurer::take_comparison(Job& job, const Data& data) const {
    const Picture projected = pictures(job, 0, data).clean;
    const Frame& frame = projected.frame;
    const auto width = static_cast<float>(job.guess.width / frame.bin_s);
    const Bins pulse = Bins::around(frame.bin_of(job.guess.time), 1.5F * width, frame.bins);
    const int box = std::max(static_cast<int>(std::lround(width)), 1);
    const float unprojected = usual_noise(pictures(job, 1, data).clean, pulse, box);
    job.projects = usual_noise(projected, pulse, box) <= unprojected * noise_left(job, frame, data);
    job.compared_width = job.guess.width;
    job.stage = job.fit.spectrum.empty() ? Job::Stage::look : job.projects ? Job::Stage::done : Job::Stage::fit;
    if (job.projects) return;
    job.event.reset();
    job.neighbours.clear();
}

void Measurer::take_fit(Job& job, const Data& data) const {
    Pictures both = pictures(job, 0, data);
    Bins pulse;
    const Picture& picture = job.prepare(both, pulse);
    const Freedom limits = freedom(job);
    const Fitter fitter(picture, plan_.band, limits);
    if (job.fit.spectrum.empty()) job.fit = fitter.start_from(job.guess, true);
    const Fit& fit = job.fit = fitter.improve(job.fit, false, true);
    const Boxcar boxcar = fitter.boxcar(fit);
    if (!job.projects && boxcar.width > kernels::tile_samples / 2.0 * job.compared_width) {
        // What was left in is slower than the pulse, and has drawn the fit away from it.
        job = job.again(job.start, job.may_restore);
        job.projects = true;
        return;
    }
    const float snr = std::max(fit.snr, boxcar.snr);
    const bool has_turned =
        std::abs(fit.shape.dm - job.guess.dm) * fit.delay_moments(plan_.band).second > boxcar.width / 2;
    const bool has_grown = snr * boxcar_share * boxcar_share > job.guess.snr;
    job.guess = {fit.shape.time + fitter.tail(fit.shape, fit.middle()) / 2,
                 fit.shape.dm,
                 boxcar.width,
                 fit.band.first,
                 fit.band.end,
                 snr};
    job.live.clear();
    for (int c = 0; c < picture.rows; ++c) job.live.push_back(fit.variance[c] > 0);
    if (snr < std::sqrt(boxcar_share) * limits.threshold) {
        job.stage = Job::Stage::done;
    } else if (++job.moves >= most_moves || !(has_turned || has_grown || level_for(job) + 1 < picture.frame.level)) {
        job.stage = Job::Stage::final;
    }
}

void Measurer::take_final(Job& job, const Data& data) const {
    job.stage = Job::Stage::done;
    Pictures both = pictures(job, 0, data);
    const Pictures series = pictures(job, 1, data);
    const Frame& frame = both.clean.frame;
    Bins pulse;
    const Picture& picture = job.prepare(both, pulse, true);
    Freedom limits = freedom(job);
    const Fitter fitter(picture, plan_.band, limits);
    Fit fit = fitter.improve(job.fit, false, false);
    if (!fit.full_band && fit.snr < limits.threshold + sub_band_margin) fit = fitter.improve(fit, true, false);
    const Boxcar boxcar = fitter.boxcar(fit);
    const float white = std::max(fit.snr, boxcar.snr);
    const auto width = static_cast<float>(boxcar.width / frame.bin_s);
    if (width > 2 * kernels::tile_samples && frame.level < coarsest_for(job) && ++job.moves < most_moves) {
        job.guess = {boxcar.time, fit.shape.dm, boxcar.width, fit.band.first, fit.band.end, white};
        job.fit = {};
        job.stage = Job::Stage::fit;
        return;
    }
    const float samples =
        static_cast<float>(boxcar.width / plan_.tsamp) * static_cast<float>(fit.band.size() * plan_.band.per_coarse);
    const float needed = limits.threshold + (fit.full_band ? 0 : sub_band_margin) +
                         skew_excess(data.skewness / std::sqrt(samples), std::min(limits.threshold, certain_snr));
    if (white < needed || fit.snr <= 0) return;

    const auto shift = static_cast<int>(frame.first - series.clean.frame.first);
    const Bins in_series{std::clamp(pulse.first + shift, 0, noise_bins), std::clamp(pulse.end + shift, 0, noise_bins)};
    const Bins with_tiles{std::max(in_series.first - kernels::tile_samples, 0),
                          std::min(in_series.end + kernels::tile_samples, noise_bins)};
    const float around = series.clipped_around(0, series.clean.rows, with_tiles);
    const int box = std::max(static_cast<int>(std::lround(width)), 1);
    const float noise = measure_noise(both.plain, pulse, series, in_series, box, white);
    // A slow pulse spans much interference, which gives its noise far heavier tails than white noise has. Amid much of
    // it, the excess counts twice.
    const float amid = boxcar.width > Limits::usual_width ? ramp_between(around, quiet_share, 10 * quiet_share) : 0;
    const auto least_snr = [&](float sigma) { return needed * sigma * std::lerp(1.0F, std::max(sigma, 1.0F), amid); };
    if (job.restores && around > quiet_share) {
        // It must stand out from the data as they came, in which interference may do as much; or else without what
        // was restored, less what the weighing takes from a pulse itself.
        const float rough = usual_row_noise(series.plain, in_series, box);
        Fit unrestored = fit;
        if (white < least_snr(rough)) Fitter(both.clean, plan_.band, limits).respond(unrestored);
        if (unrestored.snr < square(boxcar_share) * least_snr(noise)) return;
    }
    if (!job.compared() && (noise > 1 || white > certain_snr) && noise_left(job, frame, data) < 1)
        job.stage = Job::Stage::compare;
    if (white < least_snr(noise)) return;

    const Fitted fitted{plan_.band, limits, both, picture, fitter, fit, boxcar};
    Event event = describe(fitted, noise);
    Candidate& out = event.candidate;
    // A fit that lies just outside the range of DMs belongs at its edge.
    const double edge = std::clamp(out.dm, plan_.dm_min, plan_.dm_max);
    if (edge != out.dm && (edge > 0 || plan_.removed_dm > 0) && std::abs(out.dm - edge) < real_sigmas * out.dm_error) {
        Fit kept = fit;
        kept.shape.time += (std::exchange(kept.shape.dm, edge) - edge) * fit.delay_moments(plan_.band).first;
        Freedom fixed = limits;
        fixed.dm_min = fixed.dm_max = edge;
        kept = Fitter(picture, plan_.band, fixed).improve(kept, fit.full_band, false);
        event = describe({plan_.band, limits, both, picture, fitter, kept, fitter.boxcar(kept)}, noise);
    }
    if (out.snr < needed || out.time_s < job.sweep_end - reach(plan_, plan_.scale_of(job.level))) return;
    out.features.clipped_share = around;
    // Interference distorts an impulse by about the share of the data that it fills, however bright the impulse is.
    if (const float flat = out.features.zero_dm_ratio; around * flat > 0 && flat < 1)
        event.dispersion_snr = std::min(event.dispersion_snr, std::sqrt(1 - square(flat)) / (around * flat));
    const Bins core = Bins::around(frame.bin_of(boxcar.time), width / 2, frame.bins);
    if (job.restores) out.features.restored_share = both.clipped(fit.band.first, fit.band.end, core);
    out.members = job.group.members;
    event.threshold = needed;
    event.extra = job.extra;
    event.cut_short =
        plan_.sweep_end(out.time_s, out.dm) + 2 * out.width_s > job.sweep_end + ahead(job.group.best.width);
    if (own_fault(event, rules_of(plan_)).empty()) {
        describe_form(fitted, out.features);
        describe_surroundings(fitted, series.plain, with_tiles, out.features);
        if (!job.extra && out.snr > 2 * limits.threshold) job.neighbours = find_neighbours(fitted);
    }
    job.event = std::move(event);
}

void Measurer::run(std::vector<Job>& jobs, const Data& data) {
    while (true) {
        cutter_.clear();
        std::vector<std::size_t> busy;
        for (std::size_t i = 0; i < jobs.size() && cutter_.cells() < most_cells_; ++i) {
            if (jobs[i].stage == Job::Stage::done) continue;
            order(jobs[i], data);
            busy.push_back(i);
        }
        if (busy.empty()) return;
        cutter_.fetch(data);
        tbb::parallel_for(std::size_t{0}, busy.size(), [&](std::size_t i) {
            Job& job = jobs[busy[i]];
            if (job.stage == Job::Stage::look) return take_look(job, data);
            if (job.stage == Job::Stage::compare) return take_comparison(job, data);
            if (job.stage == Job::Stage::fit) return take_fit(job, data);
            take_final(job, data);
        });
        for (const std::size_t i : busy) {
            if (jobs[i].stage != Job::Stage::done) continue;
            for (const Guess& guess : std::exchange(jobs[i].neighbours, {})) {
                Job neighbour = jobs[i].again(guess, true);
                neighbour.brighter = std::make_shared<Event>(*jobs[i].event);
                neighbour.stage = Job::Stage::fit;
                jobs.push_back(neighbour);
            }
            // What was restored may have drawn the fit away from a fainter pulse, or be put down to the interference
            // around it. The clean picture still has the pulse.
            if (!jobs[i].restores) continue;
            const Guess start = jobs[i].start;
            const std::optional<Event>& event = jobs[i].event;
            const auto delay = [&](int channel) { return plan_.band.coarse[channel].delay; };
            const auto misses = [&](int channel) {
                const Candidate& found = event->candidate;
                const double gap = found.time_s - start.time + (found.dm - start.dm) * delay(channel);
                return std::abs(gap) > 2 * std::max<double>(found.width_s, start.width);
            };
            if (!event || event->candidate.features.clipped_share > 4 * quiet_share ||
                !own_fault(*event, rules_of(plan_)).empty() || misses(start.first_channel) ||
                misses(start.end_channel - 1)) {
                jobs.push_back(jobs[i].again(start, false));
            }
        }
    }
}

std::vector<Measurement> Measurer::measure(std::span<const Group> groups, const Data& data) {
    std::vector<Measurement> measurements;
    for (std::size_t done = 0; done < groups.size(); done += batch) {
        std::vector<Job> jobs;
        for (std::size_t i = done; i < std::min(done + batch, groups.size()); ++i) {
            const Hit& hit = groups[i].best;
            const auto [first, end] = plan_.band.coarse_between(hit.delay_top, hit.delay_bottom);
            const Guess guess{hit.time, hit.dm, hit.width, first, end, hit.snr};
            jobs.push_back({i, groups[i], plan_.level_of(hit.width), plan_.sweep_end(hit.time, hit.dm), guess, guess});
            measurements.push_back({hit, plan_.settings.threshold, {}});
        }
        run(jobs, data);
        for (Job& job : jobs) {
            if (job.event) measurements[job.index].events.push_back(std::move(*job.event));
        }
        cut_sweeps(plan_, std::span(measurements).subspan(done), cutter_, data);
    }
    return measurements;
}

}  // namespace hd
