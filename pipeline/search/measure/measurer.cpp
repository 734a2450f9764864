#include "pipeline/search/measure/measurer.hpp"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "pipeline/search/measure/describe.hpp"
#include "pipeline/search/measure/noise.hpp"

namespace hd {
namespace {

/// A level serves the DMs that smear a channel over at most this many of its samples; the next resolves the rest.
/// A live beam must save memory, which grows with it.
double finest_smear(const Plan& plan) { return plan.settings.one_pass ? 7 : 10; }
constexpr int most_looks = 8;
/// What a look, and then a rough fit, must reach to go on, as shares of the threshold.
constexpr float look_share = 0.86F;
constexpr float fit_share = 0.955F;
/// Groups measured together, which bounds the memory for their pictures.
constexpr std::size_t batch = 256;

}  // namespace

/// One measurement on its way: looks until the boxcar has settled, a rough fit, and a final fit at that fit's DM.
struct Measurer::Job {
    enum class Stage : std::uint8_t { look, fit, final, done };
    struct Picture {
        Frame frame;
        int number = 0;
    };

    std::size_t index = 0;  ///< of its group
    Group group;
    double sweep_end = 0;
    Guess guess;
    Stage stage = Stage::look;
    int looks = 0;
    std::vector<Picture> pictures{};  ///< the pulse; for the final fit also the same place at DM 0, and the noise
    Fit fit{};
    bool understudy = false;
    std::vector<int> dropped{};
    std::optional<Fit> spare{};  ///< the fit for an understudy
    std::optional<Event> event{};
};

Measurer::Measurer(const Plan& plan, double ahead, Arena& arena)
    : plan_(plan),
      ahead_(ahead),
      dm_max_(plan.band.rows() > 1 ? 1.02 * plan.settings.dm_max : plan.settings.dm_min),
      bands_(plan.band.rows() >= 16 ? static_cast<int>(plan.settings.bands) : 1),
      delays_(arena.copy(plan.band.delay)) {}

std::int64_t Measurer::history(int level) const {
    double dm = dm_max_;
    if (level < plan_.top()) dm = std::min(dm, finest_smear(plan_) * plan_.levels[level].sample_s / plan_.mean_smear);
    return static_cast<std::int64_t>(plan_.sweep(dm) / plan_.levels[level].sample_s) + noise_bins;
}

double Measurer::reach() const { return plan_.sweep(dm_max_) + 8 * plan_.group_limits().width_max; }

/// The coarsest level at which `width` is at least `least_bins`, or the finest that serves `dm` if that is coarser.
int Measurer::level_for(double width, double least_bins, double dm) const {
    int level = 0;
    while (level < plan_.top() && (width >= least_bins * plan_.levels[level + 1].sample_s ||
                                   dm * plan_.mean_smear > finest_smear(plan_) * plan_.levels[level].sample_s)) {
        ++level;
    }
    return level;
}

Frame Measurer::frame(const Job& job, const Data& data, int level, double dm) const {
    const double bin_s = plan_.levels[level].sample_s;
    const auto sample = [&](double time) { return static_cast<std::int64_t>(std::floor(time / bin_s)); };
    const std::int64_t end = std::clamp<std::int64_t>(sample(job.sweep_end + ahead_), 0, data.end >> level);
    return {.level = level,
            .bin_s = bin_s,
            .dm = dm,
            .valid_first = std::clamp<std::int64_t>(sample(job.sweep_end) - history(level), 0, end),
            .valid_end = end,
            .end_group = plan_.band.group_count()};
}

void Measurer::order(Job& job, const Data& data) {
    job.pictures.clear();
    const auto add = [&](Frame where, double time, int bins, int bins_before) {
        where.first = static_cast<std::int64_t>(std::floor(time / where.bin_s)) - bins_before;
        where.bins = bins;
        const Band& band = plan_.band;
        const int number =
            cutter_.add({&data.channels[where.level], where.valid_first, where.valid_end, where.first, bins,
                         band.groups[where.first_group].first, band.groups[where.end_group - 1].end,
                         where.per * band.per_group, where.dm / where.bin_s});
        job.pictures.push_back({where, number});
    };
    const Guess& guess = job.guess;
    if (job.stage == Job::Stage::look) {
        Frame where = frame(job, data, level_for(guess.width, 3.5, guess.dm), guess.dm);
        where.per = kernels::divide_up(where.end_group, look_rows);
        return add(where, guess.time, look_bins, look_bins / 2);
    }
    add(frame(job, data, level_for(guess.width, 6, guess.dm), guess.dm), guess.time, fit_bins, fit_bins / 2);
    if (job.stage == Job::Stage::fit) return;

    const double passing = guess.time + guess.dm * job.fit.delay_moments(plan_.band).first;
    add(frame(job, data, job.pictures.front().frame.level, 0), passing, fit_bins / 2, fit_bins / 4);
    Frame series = frame(job, data, level_for(guess.width, 1.5, guess.dm), guess.dm);
    series.first_group = guess.first_group;
    series.end_group = guess.end_group;
    series.per = guess.end_group - guess.first_group;
    // Mostly the past; at the start of the data, what there is of the future.
    const double known = (guess.time + guess.dm * plan_.band.groups[guess.end_group - 1].delay) / series.bin_s;
    add(series, guess.time, noise_bins, static_cast<int>(std::clamp(known, 0.0, noise_bins - 128.0)));
}

Patch Measurer::patch(const Job& job, int picture, const Data& data) const {
    return {job.pictures[picture].frame, cutter_[job.pictures[picture].number], plan_.band, data.coverage};
}

Fitter::Freedom Measurer::freedom() const {
    return {bands_, plan_.band.rows() > 1 ? 0 : dm_max_, dm_max_, 1.5 * plan_.group_limits().width_max,
            fit_share * static_cast<float>(plan_.settings.threshold)};
}

/// Whether a faint hit has led to something far brighter. Noise on a bright pulse's smeared-out sweep does so by the
/// hundred, and that pulse has a group of its own, unless it lies outside the widths or DMs searched.
bool Measurer::has_strayed(const Job& job, float snr) const {
    const Guess& guess = job.guess;
    const float hit = job.group.best.snr;
    return hit < 20 && snr > 3 * hit + 5 && guess.width < plan_.group_limits().width_max &&
           guess.dm >= plan_.settings.dm_min && guess.dm < 0.98 * plan_.settings.dm_max;
}

void Measurer::take_look(Job& job, const Data& data) const {
    Guess& guess = job.guess;
    Patch picture = patch(job, 0, data);
    picture.level(picture.frame.bin_of(guess.time), static_cast<float>(guess.width / picture.frame.bin_s));
    // A hit from the full band stays there for now, or any brighter sweep that crosses it would draw it away.
    const bool whole = guess.end_group - guess.first_group == plan_.band.group_count();
    const float before = guess.snr;
    const bool settled = look(picture, {whole ? 1 : bands_, dm_max_, freedom().width_max}, guess);
    const bool stalled = job.looks > 0 && guess.snr <= before;
    const float needed = look_share * static_cast<float>(plan_.settings.threshold);
    if (guess.snr < (settled || job.looks > 0 ? needed : 0.93F * needed) || has_strayed(job, guess.snr)) {
        job.stage = Job::Stage::done;
    } else if (++job.looks == most_looks || settled || stalled) {
        job.stage = Job::Stage::fit;
    }
}

void Measurer::take_fit(Job& job, const Data& data) const {
    Patch picture = patch(job, 0, data);
    picture.level(picture.frame.bin_of(job.guess.time), static_cast<float>(job.guess.width / picture.frame.bin_s));
    const float needed = fit_share * static_cast<float>(plan_.settings.threshold);
    std::optional<Fitter> fitter(std::in_place, picture, plan_.band, freedom());
    Fit start = fitter->start_from(job.guess);
    fitter->respond(start);
    if (const std::vector<int> outliers = outlying_groups(start); !outliers.empty()) {
        Patch without = picture;
        without.drop(outliers);
        Fit rest = start;
        Fitter(without, plan_.band, freedom()).respond(rest);
        if (rest.snr >= needed) {
            job.dropped = outliers;
            picture = std::move(without);
            fitter.emplace(picture, plan_.band, freedom());
        }
    }
    job.fit = fitter->improve(start, false, true);
    if (start.full_band && !job.fit.full_band && job.fit.snr > 1.1F * job.fit.flat_snr) {
        if (Fit flat = fitter->improve(start, true, true); flat.snr >= needed) job.spare = std::move(flat);
    }
    const Boxcar boxcar = fitter->boxcar(job.fit);
    const float snr = std::max(job.fit.snr, boxcar.snr) - (job.fit.full_band ? 0 : sub_band_margin);
    job.stage = std::max(snr, job.fit.flat_snr) >= needed ? Job::Stage::final : Job::Stage::done;
    job.guess = {job.fit.shape.time, job.fit.shape.dm, boxcar.width, job.fit.band.first, job.fit.band.end};
    if (has_strayed(job, job.fit.snr)) job.stage = Job::Stage::done;
}

/// The S/N of the best template at DM 0 where the sweep passes the middle of its band.
float Measurer::undispersed_snr(const Job& job, const Data& data) const {
    Patch picture = patch(job, 1, data);
    picture.drop(job.dropped);
    Fit fit = job.fit;
    fit.shape.time += fit.shape.dm * fit.delay_moments(plan_.band).first;
    picture.level(picture.frame.bin_of(fit.shape.time), static_cast<float>(job.guess.width / picture.frame.bin_s));
    Fitter::Freedom fixed = freedom();
    fixed.dm_min = fixed.dm_max = 0;
    Fitter fitter(picture, plan_.band, fixed);
    const int middle = (fit.band.first + fit.band.end) / 2;
    fit.shape.sigma_s = std::hypot(fit.shape.sigma_s, fit.shape.dm * plan_.band.groups[middle].smear / std::sqrt(12));
    fit.shape.dm = 0;
    fitter.respond(fit);
    if (fit.snr < 0.4F * job.fit.snr) return std::max(fit.snr, 0.0F);  // too far off to be worth fitting
    fit = fitter.improve(fit, false, true);
    return std::max(fit.snr, fitter.boxcar(fit).any_band_snr);
}

void Measurer::take_final(Job& job, const Data& data) const {
    job.stage = Job::Stage::done;
    Patch picture = patch(job, 0, data);
    picture.level(picture.frame.bin_of(job.guess.time), static_cast<float>(job.guess.width / picture.frame.bin_s));
    picture.drop(job.dropped);
    Fitter fitter(picture, plan_.band, freedom());
    const auto threshold = static_cast<float>(plan_.settings.threshold);
    job.fit = fitter.improve(job.fit, job.understudy, false);
    if (!job.fit.full_band && job.fit.snr < threshold + sub_band_margin) job.fit = fitter.improve(job.fit, true, false);
    const Boxcar boxcar = fitter.boxcar(job.fit);
    const float white = std::max(job.fit.snr, boxcar.snr);
    const float needed = threshold + (job.fit.full_band ? 0 : sub_band_margin);
    if (white < needed || job.fit.snr <= 0) return;

    const Patch series = patch(job, 2, data);
    const int width = std::clamp(static_cast<int>(std::lround(boxcar.width / series.frame.bin_s)), 1, 16);
    const float noise = measure_noise(series, series.frame.bin_of(boxcar.time), width, white);
    Event event = describe(plan_.band, picture, fitter, job.fit, boxcar, noise);
    if (event.candidate.snr < needed || event.candidate.time_s < job.sweep_end - reach()) return;
    const float dispersed = std::max(white, boxcar.any_band_snr);
    const float undispersed = undispersed_snr(job, data);
    event.candidate.features.zero_dm_ratio = undispersed / dispersed;
    event.candidate.members = job.group.members;
    // A fit that ran into the limit belongs to a burst somewhere beyond it.
    if (plan_.tells_dm() && event.candidate.dm >= dm_max_) event.candidate.dm_error = static_cast<float>(dm_max_);
    event.dispersion_snr = std::sqrt(std::max(square(dispersed) - square(undispersed), 0.0F)) / noise;
    event.threshold = needed;
    event.understudy = job.understudy;
    job.event = std::move(event);
}

void Measurer::run(std::vector<Job>& jobs, const Data& data) {
    while (true) {
        cutter_.clear();
        std::vector<std::size_t> busy;
        for (std::size_t i = 0; i < jobs.size(); ++i) {
            if (jobs[i].stage == Job::Stage::done) continue;
            order(jobs[i], data);
            busy.push_back(i);
        }
        if (busy.empty()) return;
        cutter_.fetch(data.backend, delays_);
        tbb::parallel_for(std::size_t{0}, busy.size(), [&](std::size_t i) {
            Job& job = jobs[busy[i]];
            if (job.stage == Job::Stage::look) return take_look(job, data);
            if (job.stage == Job::Stage::fit) return take_fit(job, data);
            take_final(job, data);
        });
        for (const std::size_t i : busy) {
            std::optional<Fit> spare = std::exchange(jobs[i].spare, {});
            if (!spare) continue;
            Job understudy = jobs[i];
            understudy.understudy = true;
            understudy.stage = Job::Stage::final;
            understudy.guess = {spare->shape.time, spare->shape.dm, understudy.group.best.width, 0, spare->band.end};
            understudy.fit = std::move(*spare);
            jobs.push_back(std::move(understudy));
        }
    }
}

std::vector<std::vector<Event>> Measurer::measure(std::span<const Group> groups, const Data& data) {
    std::vector<std::vector<Event>> events(groups.size());
    for (std::size_t done = 0; done < groups.size(); done += batch) {
        std::vector<Job> jobs;
        for (std::size_t i = done; i < std::min(done + batch, groups.size()); ++i) {
            const Hit& hit = groups[i].best;
            const auto [first, end] = plan_.band.groups_between(hit.delay_top, hit.delay_bottom);
            jobs.push_back(
                {i, groups[i], plan_.sweep_end(hit.time, hit.dm), {hit.time, hit.dm, hit.width, first, end, hit.snr}});
        }
        run(jobs, data);
        for (Job& job : jobs) {
            if (job.event) events[job.index].push_back(std::move(*job.event));
        }
    }
    return events;
}

}  // namespace hd
