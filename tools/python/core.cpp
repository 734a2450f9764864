// hodr._core: the library's calls, with the GIL released. The package around it checks shapes and names things.

#include <nanobind/stl/tuple.h>
#include <spdlog/sinks/callback_sink.h>
#include <spdlog/spdlog.h>

#include <atomic>
#include <cmath>
#include <future>

#include "hd/dbscan.hpp"
#include "hd/error.hpp"
#include "hd/kmeans.hpp"
#include "hd/label.hpp"
#include "hd/replay.hpp"
#include "hd/tsne.hpp"
#include "hd/version.hpp"
#include "pipeline/base/time/utc.hpp"
#include "pipeline/results/astrometry/astrometry.hpp"
#include "pipeline/results/sources/linker.hpp"
#include "pipeline/results/store/store.hpp"
#include "pipeline/search/score/background.hpp"
#include "tools/python/bindings.hpp"

namespace hd::python {
namespace {

template <class T>
using Table = nb::ndarray<const T, nb::ndim<2>, nb::c_contig, nb::device::cpu>;
using Spectra = nb::ndarray<nb::ro, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

/// Messages hold file names, which may be any bytes.
nb::object text_of(std::string_view text) {
    return nb::steal(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

nb::dict default_settings() {
    const Settings settings;
    nb::dict values;
    for (const Setting& setting : all_settings()) {
        std::visit([&](auto member) { values[text_of(setting.name)] = settings.*member; }, setting.member);
    }
    return values;
}

void search_files(const std::vector<fs::path>& files, const fs::path& folder, bool overwrite,
                  const std::optional<fs::path>& config, const Changes& changes) {
    run_interruptibly(
        [&](Watcher& watcher) { Runner(changed({}, config, changes)).run(files, {folder, overwrite}, watcher); });
}

void search_array(const Spectra& spectra, double tsamp, const std::vector<double>& freq_mhz, double start_mjd,
                  const fs::path& folder, bool overwrite, const std::optional<fs::path>& config,
                  const Changes& changes) {
    Header header;
    header.tsamp = tsamp;
    header.freq_mhz = freq_mhz;
    header.start = epoch_of(start_mjd);
    const auto code = static_cast<nb::dlpack::dtype_code>(spectra.dtype().code);
    const Packing packing{.bits = spectra.dtype().bits,
                          .kind = code == nb::dlpack::dtype_code::Float ? SampleKind::floating
                                  : code == nb::dlpack::dtype_code::Int ? SampleKind::signed_integer
                                                                        : SampleKind::unsigned_integer};
    const std::span bytes(static_cast<const std::byte*>(spectra.data()), spectra.nbytes());
    run_interruptibly([&](Watcher& watcher) {
        Runner(changed({}, config, changes)).run(*memory_source(header, packing, bytes), {folder, overwrite}, watcher);
    });
}

void replay_inputs(const std::vector<fs::path>& inputs, const fs::path& data, double tsamp, double low_mhz,
                   double high_mhz, const fs::path& folder, bool overwrite, const std::optional<fs::path>& config,
                   const Changes& changes) {
    const auto change = [&](const Settings& stored) { return changed(stored, config, changes); };
    run_interruptibly([&](Watcher& watcher) {
        replay(inputs, {folder, overwrite}, {change, data, tsamp, low_mhz, high_mhz}, watcher);
    });
}

/// For each store, the repeaters' numbers by the candidates' ids, as in the table of all.
std::vector<std::map<std::int64_t, std::int64_t>> link_repeaters(const std::vector<fs::path>& stores) {
    SourceLinker linker;
    for (const fs::path& path : stores) {
        const Store store(path);
        linker.add(store, store.candidates());
    }
    std::vector<std::map<std::int64_t, std::int64_t>> numbers;
    for (const std::vector<Identity>& identities : linker.identify()) {
        auto& own = numbers.emplace_back();
        for (const Identity& identity : identities) own[identity.id] = identity.repeater;
    }
    return numbers;
}

/// The columns that follow from a store's header and settings: mjd_bary for each of its candidates, and then gl_deg,
/// gb_deg and dm_galaxy. What is not known is NaN.
std::vector<double> astrometry_of(const fs::path& path) {
    const Store store(path);
    const Astrometry astrometry(store.origin().header, store.settings());
    std::vector<double> values;
    for (const Candidate& candidate : store.candidates()) {
        const auto arrival = astrometry.barycentric(candidate.time_s, candidate.dm);
        values.push_back(arrival ? mjd_of(*arrival) : NAN);
    }
    const Galactic galactic = astrometry.galactic().value_or(Galactic{NAN, NAN, NAN});
    values.insert(values.end(), {galactic.longitude_deg, galactic.latitude_deg, galactic.dm});
    return values;
}

/// For each candidate of all the stores in turn: false_per_hour by all their backgrounds, false_is_limit, label and
/// fetch.
std::vector<std::tuple<float, bool, std::string, float>> trust_of(const std::vector<fs::path>& stores) {
    FalseAlarms false_alarms;
    for (const fs::path& path : stores) false_alarms.add(Store(path).background());
    std::vector<std::tuple<float, bool, std::string, float>> rows;
    for (const fs::path& path : stores) {
        for (Candidate& c : Store(path).candidates()) {
            false_alarms.rate(c);
            rows.emplace_back(c.false_per_hour, c.false_is_limit, c.label, c.fetch);
        }
    }
    return rows;
}

Points points_of(const Table<float>& table) { return {{table.data(), table.size()}, static_cast<int>(table.shape(1))}; }

/// `table` has a column for each field of Hit.
nb::object label_hits(const Table<double>& table, bool by_snr, float time, float dm, float width,
                      const std::string& device) {
    return array_of(without_gil([&] {
        std::vector<Hit> hits(table.shape(0));
        for (std::size_t i = 0; i < hits.size(); ++i) {
            const auto field = [&](int column) { return static_cast<float>(table(i, column)); };
            hits[i] = {table(i, 0), field(1), field(2), field(3), field(4), field(5)};
        }
        return label(hits, {time, dm, width}, by_snr ? Labelling::snr : Labelling::min_label, choose_device(device));
    }));
}

nb::tuple cluster_by_density(const Table<float>& table, const std::vector<std::int32_t>& lengths, double eps,
                             int min_points, const std::string& device) {
    DbscanResult result =
        without_gil([&] { return dbscan(points_of(table), lengths, eps, min_points, choose_device(device)); });
    return nb::make_tuple(array_of(std::move(result.labels)), array_of(std::move(result.is_core)),
                          array_of(std::move(result.centroids)), array_of(std::move(result.counts)),
                          array_of(std::move(result.first_cluster)));
}

nb::tuple cluster_by_centres(const Table<float>& table, int k, std::uint64_t seed, bool random,
                             const std::vector<float>& centres, double tolerance, int max_rounds,
                             const std::string& device) {
    const KmeansOptions options{seed, random ? KmeansStart::random : KmeansStart::plus_plus, centres, tolerance,
                                max_rounds};
    KmeansResult result = without_gil([&] { return kmeans(points_of(table), k, options, choose_device(device)); });
    return nb::make_tuple(array_of(std::move(result.labels)), array_of(std::move(result.centroids)),
                          array_of(std::move(result.counts)), result.inertia, result.rounds, result.converged);
}

nb::object embed(const Table<float>& table, std::uint64_t seed, double perplexity, int rounds, double exaggeration,
                 double theta, const std::string& device) {
    const TsneOptions options{seed, perplexity, rounds, exaggeration, theta};
    return array_of(without_gil([&] { return tsne(points_of(table), options, choose_device(device)).map; }));
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
    const auto raise = [](const char* type, const Error& error) {
        const nb::object kind = nb::module_::import_("hodr._errors").attr(type);
        PyErr_SetObject(kind.ptr(), text_of(error.what()).ptr());
    };
    try {
        std::rethrow_exception(thrown);
    } catch (const ConfigError& error) {
        raise("ConfigError", error);
    } catch (const InputError& error) {
        raise("InputError", error);
    } catch (const OutputError& error) {
        raise("OutputError", error);
    } catch (const DeviceError& error) {
        raise("DeviceError", error);
    }
}

void log_to_python(const spdlog::details::log_msg& message) {
    const nb::gil_scoped_acquire held;
    const int level = 10 * static_cast<int>(message.level);  // from debug to critical, as Python numbers them
    const nb::object logger = nb::module_::import_("logging").attr("getLogger")("hodr");
    logger.attr("log")(level, "%s", text_of({message.payload.data(), message.payload.size()}));
}

}  // namespace

void run_interruptibly(const std::function<void(Watcher&)>& work) {
    struct Stopper final : Watcher {
        std::atomic<bool> stop = false;
        void progress(std::int64_t /*done*/, std::int64_t /*total*/) override {
            if (stop) throw std::runtime_error("stopped");
        }
    } stopper;
    std::future<void> done = std::async(std::launch::async, [&] { work(stopper); });
    const auto wait = [&] { return done.wait_for(std::chrono::milliseconds(50)) == std::future_status::ready; };
    while (!without_gil(wait)) {
        if (PyErr_CheckSignals() == 0) continue;
        stopper.stop = true;
        without_gil([&] { done.wait(); });
        throw nb::python_error();
    }
    done.get();
}

Settings changed(const Settings& base, const std::optional<fs::path>& config, const Changes& changes) {
    Settings settings = config ? load_settings(*config, base) : base;
    for (const auto& [name, items] : changes) find_setting(name).assign(settings, items);
    return settings;
}

}  // namespace hd::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param): nanobind's signature
    using namespace hd::python;
    nb::register_exception_translator(translate);
    // The GIL is the sink's lock.
    spdlog::set_default_logger(
        std::make_shared<spdlog::logger>("hodr", std::make_shared<spdlog::sinks::callback_sink_st>(log_to_python)));
    const nb::arg any;
    module.attr("version") = text_of(hd::version);
    module.attr("dispersion_constant") = hd::dispersion_constant;
    const nb::dict features;  // each with the value that stands for it where it is lacking
    for (const auto& field : hd::Features::fields()) features[text_of(field.name)] = hd::Features().*field.value;
    module.attr("features") = features;
    module.def("default_settings", default_settings);
    module.def("search_files", search_files, any, any, any, nb::arg().none(), any);
    module.def("search_array", search_array, any, any, any, any, any, any, nb::arg().none(), any);
    module.def("replay", replay_inputs, any, any, any, any, any, any, any, nb::arg().none(), any);
    module.def("find_stores", hd::find_stores, nb::call_guard<nb::gil_scoped_release>());
    module.def("link_repeaters", link_repeaters, nb::call_guard<nb::gil_scoped_release>());
    module.def("astrometry", astrometry_of, nb::call_guard<nb::gil_scoped_release>());
    module.def("trust", trust_of, nb::call_guard<nb::gil_scoped_release>());
    module.def("label", label_hits);
    module.def("dbscan", cluster_by_density);
    module.def("kmeans", cluster_by_centres);
    module.def("tsne", embed);
    bind_analysis(module);
}
