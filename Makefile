PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo demo-photos docs test test-slow lint

# The whole loop: train on digits, meet slanted ones and five more classes, get held (exit code 3),
# promote by labels, see that the first domain is still read, predict, and roll back.
SLANTED := rotate=25:45
demo: $(VENV)/.demo
	$(BIN)/cidatf cida --source=demo:mnist --shared_classes=0,1,2,3,4 --output_dir=runs/digits
	$(BIN)/cidatf cida --model=savedmodels/digits --target=demo:uci@train@$(SLANTED) \
		--shots=demo:uci@train@thin=0:0+1:0+2:0+3:0+4:0@each=1@$(SLANTED) \
		--output_dir=runs/slanted || test $$? = 3
	$(BIN)/cidatf promote --model=runs/slanted --labels=demo:uci@test@$(SLANTED)
	$(BIN)/cidatf evaluate --model=savedmodels/digits --test=demo:mnist@test@thin=5:0+6:0+7:0+8:0+9:0
	$(BIN)/cidatf predict --model=savedmodels/digits --images='demo:uci@test[:5]@$(SLANTED)'
	$(BIN)/cidatf rollback --model=savedmodels/digits
	$(BIN)/cidatf inspect --model=savedmodels/digits

# PHOTOS and NAMES reach the shell as variables, so they may hold any character.
demo-photos: $(VENV)/.demo
	@test -n "$$PHOTOS" -a -n "$$NAMES" || { echo "usage: make $@ PHOTOS=FOLDER NAMES='cup,plate'"; exit 2; }
	@mkdir -p runs/demo_photos && printf '%s\n' "$$NAMES" | tr , '\n' > runs/demo_photos/classes.txt
	$(BIN)/cidatf cida --descriptions=runs/demo_photos/classes.txt --target="$$PHOTOS" \
		--output_dir=runs/demo_photos --overwrite --noexport --force
	$(BIN)/cidatf predict --model=runs/demo_photos --images="$$PHOTOS" --output=runs/demo_photos/labels.csv
	@echo "Open runs/demo_photos/report.html. Each photo's class is in runs/demo_photos/labels.csv."

test: $(VENV)/.dev
	$(BIN)/python -m pytest -n 2 --dist loadfile -m 'not slow'

test-slow: $(VENV)/.dev
	$(BIN)/python -m pytest -n 2 --dist loadfile -m slow

docs: $(VENV)/.dev
	$(BIN)/python -m apps.reference docs/reference.md

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo $(VENV)/.dev: $(VENV)/.%: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[$*]'
	touch $@
