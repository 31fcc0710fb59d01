#include "run/place.h"

#include "base/password.h"
#include "env/secrets.h"
#include "run/folder.h"

bool hr_run_check_store(const hr_run_config *config, hr_error *err) {
    hr_buf url = {0};
    bool ok = !config->store || hr_secrets_expand_url(&url, config->store, err) ||
              hr_fail_in(err, "%s: store", config->path.text);
    hr_buf_free(&url);
    return ok;
}

hr_path hr_run_shown_store(const hr_run_config *config) {
    hr_path store = hr_path_format("%s", config->store ? config->store : "");
    hr_drop_passwords_of_value(store.text);
    return store;
}

hr_store_address hr_run_address(const hr_run_config *config) {
    return (hr_store_address){.folder = config->run,
                              .url = config->store ? config->store_url.text : NULL,
                              .name = config->store_name.text,
                              .id = config->id[0] ? config->id : NULL,
                              .weights_folder = config->fleet.weights,
                              .patience_s = config->fleet.patience_s,
                              .stop = config->stop};
}

bool hr_run_open_store(hr_store **out, const hr_run_config *config, hr_store_access access,
                       hr_error *err) {
    hr_store_address address = hr_run_address(config);
    *out = NULL;
    if (!hr_run_check_store(config, err) || !hr_store_open_at(out, &address, access, err))
        return false;
    if (!*out)
        return hr_fail(err, "the store of the run %s is gone",
                       config->store ? address.name : config->run);
    hr_store_bind_to_lease(*out, config->worker);
    return true;
}

bool hr_run_open_saved_store(hr_store **out, const char *folder, hr_error *err) {
    hr_run_record record;
    *out = NULL;
    if (!hr_run_record_load(&record, folder, err))
        return false;
    json_decref(record.identity);
    if (!record.store.text[0])
        return !hr_store_exists(folder) || hr_store_open(out, folder, HR_STORE_READ_ONLY, err);
    hr_buf url = {0};
    bool ok = hr_secrets_expand_url(&url, record.store.text, err) ||
              hr_fail_in(err, "the store of %s", folder);
    hr_store_address address = {
        .folder = folder, .url = hr_buf_text(&url), .name = record.name.text, .id = record.id};
    ok = ok && hr_store_open_at(out, &address, HR_STORE_READ_ONLY, err);
    hr_buf_free(&url);
    return ok;
}
