// Fits, periods, injections, exports, plots and waterfalls. Each takes its options as a dict, in which None is the
// default.

#include "hd/export.hpp"
#include "hd/fit.hpp"
#include "hd/inject.hpp"
#include "hd/period.hpp"
#include "hd/report.hpp"
#include "hd/waterfall.hpp"
#include "pipeline/analysis/completeness/population.hpp"
#include "pipeline/results/export/voevent.hpp"
#include "pipeline/results/tables/chosen_ids.hpp"
#include "pipeline/results/tables/runs.hpp"
#include "tools/python/bindings.hpp"

namespace hd::python {
namespace {

using Paths = std::vector<fs::path>;

class Options {
public:
    explicit Options(nb::dict values) : values_(std::move(values)) {}

    /// Leaves `value` as it is unless the option is given, and returns whether it is.
    template <class T>
    bool get(const std::string& name, T& value) const {
        if (!values_.contains(name.c_str()) || values_[name.c_str()].is_none()) return false;
        if (nb::try_cast(values_[name.c_str()], value)) return true;
        throw ConfigError(name + " = " + nb::repr(values_[name.c_str()]).c_str() +
                          " is not of the right type. See the function's help.");
    }

    /// One number stands for both ends.
    [[nodiscard]] std::optional<Range> range(const std::string& name) const {
        std::vector<double> ends;
        if (!get(name, ends)) return {};
        if (ends.empty() || ends.size() > 2)
            throw ConfigError(name + " is no range. Give a number, or a pair of them.");
        return Range{ends.front(), ends.back()};
    }

    [[nodiscard]] std::optional<Radiometer> radiometer() const {
        Radiometer radiometer;
        get("npol", radiometer.polarisations);
        return get("sefd", radiometer.sefd_jy) ? std::optional(radiometer) : std::nullopt;
    }

    void get_ids(std::vector<std::int64_t>& ids, NamedIds& named) const {
        if (std::vector<std::string> lists; get("ids", lists)) parse_ids(lists, ids, named);
    }

    [[nodiscard]] Ranking ranking() const {
        std::string word = "snr";
        get("by", word);
        return parse_ranking(word);
    }

private:
    nb::dict values_;
};

std::function<void(double)> progress_to(Watcher& watcher) {
    return [&watcher](double /*share*/) { watcher.progress(0, 1); };
}

/// Returns the number of observations that failed.
std::size_t fit_runs(const Paths& runs, const fs::path& folder, bool overwrite, nb::dict values) {
    const Options given(std::move(values));
    FitOptions options{.radiometer = given.radiometer()};
    given.get("dm", options.dm);
    given.get("telescope", options.telescope);
    given.get_ids(options.ids, options.named_ids);
    given.get("min_snr", options.min_snr);
    given.get("data", options.data_folder);
    given.get("mask", options.mask);
    given.get("threads", options.threads);
    BurstPictureOptions& pictures = options.pictures;
    given.get("format", pictures.format);
    given.get("dpi", pictures.dpi);
    given.get("plot_dm", pictures.dm);
    given.get("plot_seconds", pictures.seconds);
    given.get("plot_samples", pictures.bin_samples);
    given.get("plot_channels", pictures.bin_channels);
    if (const auto band = given.range("plot_band"))
        std::tie(pictures.low_mhz, pictures.high_mhz) = std::pair(band->low, band->high);
    std::size_t failed = 0;
    run_interruptibly([&](Watcher& watcher) {
        options.progress = progress_to(watcher);
        for (const Outcome& outcome : fit_bursts(runs, {folder, overwrite}, options).observations)
            failed += !outcome.error.empty();
    });
    return failed;
}

void search_periods(const Paths& inputs, const fs::path& folder, bool overwrite, nb::dict values) {
    const Options given(std::move(values));
    PeriodOptions options;
    given.get("min_period", options.min_period_s);
    given.get("max_period", options.max_period_s);
    given.get("telescope", options.telescope);
    given.get("column", options.column);
    given.get("threads", options.threads);
    run_interruptibly([&](Watcher& watcher) {
        options.progress = progress_to(watcher);
        find_periods(inputs, {folder, overwrite}, options);
    });
}

void inject_pulses(const Paths& files, const fs::path& folder, bool overwrite, nb::dict values,
                   const std::optional<fs::path>& config, const Changes& changes) {
    const Options given(std::move(values));
    Population population{.radiometer = given.radiometer()};
    given.get("count", population.count);
    given.get("seed", population.seed);
    given.get("spacing", population.spacing_s);
    for (const inject::Property& property : inject::properties)
        population.*property.range = given.range(std::string(property.flag));
    run_interruptibly([&](Watcher& watcher) {
        measure_completeness(files, changed({}, config, changes), population, {folder, overwrite},
                             [&](const InjectionProgress& /*at*/) { watcher.progress(0, 1); });
    });
}

nb::tuple export_candidates(const Paths& runs, const fs::path& folder, bool overwrite, nb::dict values,
                            const Changes& changes) {
    const Options given(std::move(values));
    ExportOptions options;
    given.get("to", options.format);
    given.get("data", options.data_folder);
    given.get("mask", options.mask);
    given.get("cuts", options.cuts);
    given.get("margin", options.margin_s);
    options.machine = changed({}, {}, changes);
    given.get("whole", options.whole.wanted);
    given.get("raw", options.whole.raw);
    given.get("dm", options.whole.dms);
    given.get("samples", options.whole.averaging.samples);
    given.get("channels", options.whole.averaging.channels);
    ExportSelection& selection = options.selection;
    given.get("rejected", selection.rejected);
    given.get_ids(selection.ids, selection.named_ids);
    given.get("hide_known", selection.hide_known);
    if (given.get("label", selection.label)) selection.label = parse_label(selection.label);
    selection.ranking = given.ranking();
    given.get("min_snr", selection.min_snr);
    given.get("min_dm", selection.min_dm);
    given.get("max_dm", selection.max_dm);
    given.get("top", selection.top);
    if (std::vector<double> at; given.get("at", at)) {
        if (at.size() != 3 || !(at[0] >= 0 && at[1] >= 0 && at[2] > 0 && at[0] + at[1] + at[2] <= 1e9))
            throw ConfigError("at is not an event. Give its time (s), DM and width (s).");
        Candidate& event = selection.instead.emplace();
        std::tie(event.time_s, event.dm, event.width_s) = std::tuple(at[0], at[1], static_cast<float>(at[2]));
    }
    if (std::vector<std::string> pairs; given.get("voevent", pairs)) options.voevent = parse_voevent_options(pairs);
    Exported done;
    run_interruptibly([&](Watcher& watcher) {
        options.progress = progress_to(watcher);
        done = export_runs(runs, {folder, overwrite}, options);
    });
    return nb::make_tuple(done.candidates, done.files, done.failed);
}

Paths plot_runs(const Paths& runs, const fs::path& folder, bool overwrite, nb::dict values) {
    const Options given(std::move(values));
    PlotOptions options;
    given.get("format", options.format);
    given.get("dpi", options.dpi);
    given.get("best", options.best);
    given.get("rejected", options.rejected);
    given.get_ids(options.ids, options.named_ids);
    given.get("hide_known", options.hide_known);
    options.ranking = given.ranking();
    Paths paths;
    for (const std::string& name :
         without_gil([&] { return write_plots(distinct_stores(runs), {folder, overwrite}, options); }))
        paths.push_back(folder / name);
    return paths;
}

/// Of a store's data if there is one, and else of `files`.
nb::tuple waterfall_of(const std::optional<fs::path>& store, const Paths& files, nb::dict values,
                       const Changes& changes) {
    const Options given(std::move(values));
    WaterfallOptions options;
    bool masked = true;
    fs::path data;
    given.get("first_s", options.first_s);
    given.get("end_s", options.end_s);
    given.get("dm", options.dm);
    given.get("samples", options.bin_samples);
    given.get("channels", options.bin_channels);
    given.get("normalise", options.normalise);
    given.get("mask", masked);
    given.get("data", data);
    Waterfall waterfall = without_gil([&] {
        if (store) return read_waterfall(*store, options, masked, data);
        const Settings settings = changed({}, {}, changes);
        const auto source = open_observation(files, input_options(settings));
        return read_waterfall(*source, options, user_mask(source->header(), settings.zap, settings.mask));
    });
    return nb::make_tuple(array_of(std::move(waterfall.values)), array_of(std::move(waterfall.freq_mhz)),
                          waterfall.first_s, waterfall.bin_s);
}

}  // namespace

void bind_analysis(nb::module_& module) {
    const nb::arg any;
    module.def("fit", fit_runs);
    module.def("period", search_periods);
    module.def("inject", inject_pulses, any, any, any, any, nb::arg().none(), any);
    module.def("export", export_candidates);
    module.def("plot", plot_runs);
    module.def("waterfall", waterfall_of, nb::arg().none(), any, any, any);
}

}  // namespace hd::python
