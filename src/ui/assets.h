// The files of web/, which are part of the binary.
#ifndef HR_UI_ASSETS_H
#define HR_UI_ASSETS_H

typedef struct {
    const char *path, *type, *text;
} hr_asset;

// NULL if there is none.
const hr_asset *hr_asset_at(const char *path);

#endif
