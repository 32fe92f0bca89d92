// What viser gives no setting for. It runs in the live viewer and in replay pages.
if (!document.getElementById("flybots-style")) {
  document.head.insertAdjacentHTML(
    "beforeend",
    `<style id="flybots-style">
      /* The field of view is vertical, so a picture taller than wide would lose its sides.
         The onboard view sets these variables, to have the shape of its camera. */
      div:has(> div > canvas[data-engine]) { container-type: size; display: flex; align-items: center; justify-content: center }
      div:has(> canvas[data-engine]) { max-height: var(--tallest, 100cqw); max-width: var(--widest, none) }
      .camera-locked div:has(> div > canvas[data-engine]), .camera-locked canvas { pointer-events: none !important }
      input:has(+ .draft) { display: none }
      /* In a narrow window viser lays its panel over the scene. This puts the panel below it. */
      div:has(> .mantine-Paper-root[style*="max-height: 60%"]) {
        flex-direction: column;
        > div:has(canvas) { height: 0 !important }
        > .mantine-Paper-root { position: static !important; width: auto !important; max-height: max(40%, 100% - 100vw) !important }
        [style*="width: 20em"] { width: auto !important }
      }
    </style>`,
  );

  // A control that kept the focus after a click or a drag would take Space and the arrow keys.
  // The slider's knob stops its click from bubbling, so these listen in the capture phase.
  const CONTROLS = "button:not(:focus-visible), .mantine-Slider-root, .mantine-Slider-thumb";
  for (const type of ["click", "pointerup"]) {
    const release = ({ target }) => {
      const isChoice = type === "click" && target.closest("[role=option]");
      if (isChoice || document.activeElement.matches(CONTROLS)) document.activeElement.blur();
    };
    document.addEventListener(type, release, true);
  }

  document.body.addEventListener("keydown", (event) => {
    const isCameraKey = /^(Arrow|Key[WASDQE])/.test(event.code);
    // Whoever reached the slider with Tab means the slider, and not the camera.
    if (isCameraKey && event.target.closest(".mantine-Slider-root, .camera-locked")) event.stopPropagation();
  });

  // Playback rewrites viser's time box, even while it is being edited. So the user types into a
  // copy, whose time goes to the real box on Enter or when the copy loses the focus.
  const editTime = (box, slider) => {
    const draft = box.cloneNode();
    let isEdited = false;
    draft.classList.add("draft");
    draft.onbeforeinput = ({ data }) => !data?.includes("-");
    draft.oninput = () => (isEdited = true);
    draft.onkeydown = ({ key }) => {
      if (key === "Escape") isEdited = false;
      if (key === "Enter" || key === "Escape") draft.blur();
    };
    draft.onblur = () => {
      draft.onblur = null;
      draft.remove();
      const typed = parseFloat(draft.value.replace(",", "."));
      if (!isEdited || Number.isNaN(typed)) return;
      // At its very end a replay starts again. Four decimals stop short of that: see replay.py.
      const time = Math.min(Math.max(typed, 0), slider.ariaValueMax).toFixed(4);
      // React ignores a value that is assigned to the element itself.
      Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, "value").set.call(box, time);
      box.dispatchEvent(new Event("input", { bubbles: true }));
    };
    document.querySelector("button:has([class*=player-pause])")?.click();
    box.focus = () => {}; // it would take the focus back when it gets the time
    box.after(draft);
    draft.focus();
    draft.select();
  };
  for (const type of ["mousedown", "focusin", "focusout"]) {
    const intercept = (event) => {
      const row = event.target.closest("div:has(> .mantine-Slider-root)");
      if (!row || !event.target.matches(".mantine-NumberInput-input:not(.draft)")) return;
      event.stopPropagation(); // on losing the focus, the real box would commit its rounded time
      event.preventDefault(); // a click would undo the selection
      if (type !== "focusout") editTime(event.target, row.querySelector("[role=slider]"));
    };
    document.addEventListener(type, intercept, true);
  }
}
